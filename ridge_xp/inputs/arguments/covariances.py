"""The `cov_type` argument, with the labels and options that each covariance takes."""

from collections.abc import Callable
from numbers import Integral
from typing import Literal, NamedTuple, TypeAlias

from ...core.covariance.base import Covariance
from ...core.covariance.clusters import Clustered, count_clusters
from ...core.covariance.heteroskedastic import HC0, HC1, HC2, HC3
from ...core.covariance.known import KnownCovariance
from ...core.covariance.newey_west import NeweyWest
from ...core.passes.rows import Rows
from ..rows.data import Data, Options
from ..rows.error_cov import read_error_cov
from ..streams.reading import Input, Needs, Streamed, rows_of
from ..streams.sources import BatchedRows
from ..values.labels import label_codes

Reading: TypeAlias = tuple[Rows | Streamed, Covariance]
"""The rows, with whatever the covariance needs for each, and the covariance."""


class CovarianceReader(NamedTuple):
    read: Callable[[Input, Options], Reading]
    arguments: tuple[str, ...] = ()
    """Those that mean something only for this covariance."""
    needs: Needs = Needs()


def _plain(covariance: Covariance) -> CovarianceReader:
    return CovarianceReader(lambda data, _: (rows_of(data), covariance))


def _classic(data: Input, options: Options) -> Reading:
    if not isinstance(data, Data):
        return data, KnownCovariance() if "error_cov" in data.keys else Covariance()
    if options.error_cov is None:
        return data.rows, Covariance()
    known = read_error_cov(options.error_cov, data)
    if known.ndim == 1:
        return data.rows._replace(error_variance=known), KnownCovariance()
    return data.rows, KnownCovariance(known)


def _serial(data: Input, options: Options) -> Reading:
    lag, n = options.max_lag, rows_of(data).size
    if not isinstance(lag, Integral) or isinstance(lag, bool) or not 0 <= int(lag) < n:
        raise ValueError(
            f"cov_type='HAC' needs max_lag, a whole number from 0 to {n - 1}, "
            f"but it is {lag!r}; pass the number of lags over which errors are correlated"
        )
    return rows_of(data), NeweyWest(int(lag))


def _clustered(data: Input, options: Options) -> Reading:
    rows = rows_of(data)
    library = rows.library
    name = "groups" if options.clusters is None else "clusters"
    if isinstance(data, BatchedRows) and "clusters" in data.reader.label_keys:
        name, n_codes = data.reader.label_keys["clusters"], len(data.label_sizes("clusters"))
        count = library.constant(n_codes)
    elif isinstance(data, Data) and getattr(options, name) is not None:
        codes, labels = label_codes(getattr(options, name), name, rows.size, data.table)
        rows, n_codes = data.rows._replace(codes=library.asarray(codes)), len(labels)
        count = count_clusters(rows, n_codes)
    else:
        raise ValueError(
            f"cov_type={options.cov_type!r} needs labels; pass clusters, one for each row"
        )
    if n_codes < 2 or library.known(count < 2):
        raise ValueError(
            f"{name} has only one cluster with any weight; a cluster covariance needs at "
            "least two, and dozens to be reliable"
        )
    return rows, Clustered(n_codes, count)


CLUSTERED = Needs(labels=(("clusters", "groups"),))
CovType: TypeAlias = Literal["classic", "HC0", "HC1", "HC2", "HC3", "cluster", "CR1", "HAC"]
COVARIANCES: dict[str, CovarianceReader] = {
    "classic": CovarianceReader(_classic, ("error_cov",), Needs(second_pass=False)),
    **{kind.name: _plain(kind()) for kind in (HC0, HC1, HC2, HC3)},
    "cluster": CovarianceReader(_clustered, ("clusters",), CLUSTERED),
    "CR1": CovarianceReader(_clustered, ("clusters",), CLUSTERED),
    "HAC": CovarianceReader(_serial, ("max_lag",), Needs(ordered=True)),
}


def refuse_unused_arguments(options: Options) -> None:
    own = COVARIANCES[options.cov_type].arguments
    for owner, reader in COVARIANCES.items():
        for name in reader.arguments:
            if name not in own and getattr(options, name) is not None:
                raise ValueError(
                    f"{name} is given but cov_type is {options.cov_type!r}, which would ignore it; "
                    f"set cov_type={owner!r} or drop {name}"
                )
