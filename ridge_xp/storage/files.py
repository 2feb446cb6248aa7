"""The file: a JSON header that describes the object, and the arrays that it refers to."""

import json
import math
import os
import shutil
import uuid
import zipfile
import zlib
from functools import cache, partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from .._backend import HostArray
from ..inputs.arguments.options import flag
from . import codec, format_1
from .checks import require_consistent
from .rows import without_rows
from .schema import FORMAT

BUILDERS = {1: format_1.build, FORMAT: codec.build}
MAGIC = "ridge_xp"


def save(
    model: object, file: str | os.PathLike[str] | IO[bytes], *, residuals: bool = False
) -> None:
    """Store a fitted estimator, a `RidgeResult`, a `Selection`, `ManyFits` or `Moments`.

    `file` is a path, used as given, or a binary file. A path holds either its old contents or the
    whole new model, whatever goes wrong.

    The file holds nothing by row: only what X'X, X'y and y'y determine, and robust covariances.
    With `residuals`, it also holds the residuals, every fold's score and the rows of each fold.
    There are three exceptions. A kernel model holds its landmarks, or all rows if the fit was
    exact. Many fits hold each group's or window's estimates, and fixed effects each level's.
    """
    encoder, stored = codec.Encoder(), without_rows(model, flag(residuals, "residuals"))
    header = {"library": MAGIC, "format": FORMAT, "object": encoder(stored)}
    arrays = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **encoder.arrays}
    if not isinstance(file, str | os.PathLike):
        np.savez(file, allow_pickle=False, **arrays)
        return
    target = Path(file).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"file is in {target.parent}, which does not exist; create it first"
        )
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            np.savez(stream, allow_pickle=False, **arrays)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(file: str | os.PathLike[str] | IO[bytes]) -> Any:
    """Read what `save` stored. Its arrays are NumPy's; `to_backend` moves them."""
    if isinstance(file, str | os.PathLike):
        with Path(file).open("rb") as stream:
            return load(stream)
    name = getattr(file, "name", "file")
    try:
        with zipfile.ZipFile(file) as archive:
            header = json.loads(_read(archive, "header").tobytes())
            if header["library"] != MAGIC:
                raise KeyError(MAGIC)
            if header["format"] <= FORMAT:
                decode = codec.Decoder(cache(partial(_read, archive)), BUILDERS[header["format"]])
                model = decode(header["object"])
                require_consistent(model)
                return model
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{name} is damaged, or was not written by ridge_xp.save ({error!r:.200}); "
            "restore it from a copy, or save the model again"
        ) from error
    raise ValueError(
        f"{name} has format {header['format']}, and this release reads up to format {FORMAT}; "
        "run: pip install --upgrade ridge_xp"
    )


def _read(archive: zipfile.ZipFile, name: str) -> HostArray:
    """An entry, whose declared size is checked before NumPy allocates it."""
    entry = archive.getinfo(f"{name}.npy")
    with archive.open(entry) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        if math.prod(shape) * max(dtype.itemsize, 1) > entry.file_size:
            raise ValueError(f"{name} is shorter than its shape {shape}")
        stream.seek(0)
        array = np.lib.format.read_array(stream, allow_pickle=False)
        # The checksum is tested only at the end of an entry.
        if stream.read(1):
            raise ValueError(f"{name} is longer than its shape {shape}")
    return array


_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
)
