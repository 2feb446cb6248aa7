"""The memory that each stage needs, and the refusal of work that cannot fit.

Needs are measured peaks beyond what is already held, with LAPACK's copies and workspace. Those of
a factorisation are counted in m by m matrices, where m is the smaller side of X.
"""

from ..._backend import library_of

LARGEST_ON_GPU = 20_000
"""cuSOLVER's eigensolver is known to fail from about 23,000."""
SMALL = 512
"""No factorisation up to this size is checked."""

CHOLESKY = 6
"""From the rows to a Cholesky solve, with the test of its accuracy."""
EIGH = 5
"""From the moments to the eigenvectors of their kernel."""
SVD = 14
"""From square moments to their SVD, when the eigenvectors prove too inaccurate."""
TALL_FOLDS, WIDE_FOLDS = 13, 7
"""Cross-validation, apart from the copy of wide rows and the folds that are remembered."""


def fits(elements: float, like: object) -> bool:
    """Whether memory can hold this many more numbers of the widest float."""
    return elements < 2**22 or _bytes(elements, like) <= library_of(like).memory_beside(like)


def _bytes(elements: float, like: object) -> float:
    library = library_of(like)
    return elements * float(library.xp.finfo(library.max_float).bits) / 8


class InsufficientMemoryError(MemoryError):
    """A refusal before any allocation. Its message already ends in a cure."""


def require_memory(elements: float, like: object, what: str, cure: str) -> None:
    if not fits(elements, like):
        library = library_of(like)
        raise InsufficientMemoryError(
            f"{what} needs about {_bytes(elements, like) / 1e9:,.1f} GB, but {library} has "
            f"{library.memory_beside(like) / 1e9:,.1f} GB free; {cure}"
        )


def can_factor(size: int, like: object) -> bool:
    return fits(CHOLESKY * size**2, like)


def require_factorable(size: int, like: object, matrices: float = CHOLESKY) -> None:
    """Refuse unless memory can hold that many more `matrices` of `size` by `size`."""
    if size > SMALL:
        require_memory(
            matrices * size**2,
            like,
            f"factoring a {size:,} by {size:,} matrix, for an exact solve, inference or selection,",
            "use fewer columns; for coefficients alone, fit one alpha with solver='cg'",
        )


def require_decomposable(size: int, like: object, nearly_square: bool) -> None:
    require_factorable(size, like, SVD if nearly_square else EIGH)
    if size > LARGEST_ON_GPU and library_of(like).on_gpu:
        raise ValueError(
            f"paths, inference and selection decompose a {size:,} by {size:,} matrix, and GPU "
            f"eigensolvers are unreliable beyond {LARGEST_ON_GPU:,}; use fewer columns, or NumPy "
            "arrays or to_backend('numpy')"
        )


def require_svd(elements: float, like: object) -> None:
    what = "the SVD that these ill-conditioned columns call for"
    require_memory(elements, like, what, "use fewer columns, or fit one larger alpha")
