"""The `cov_type` argument, with the labels and options that each covariance takes."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

from ...core.covariance.base import Covariance
from ...core.covariance.clusters import CR1, Ways
from ...core.covariance.heteroskedastic import HC0, HC1, HC2, HC3
from ...core.covariance.jackknife import BlockJackknife, Jackknife
from ...core.covariance.known import KnownCovariance
from ...core.covariance.newey_west import DriscollKraay, NeweyWest
from ...core.passes.rows import Rows
from ..rows.data import Data
from ..rows.error_cov import read_error_cov
from ..rows.options import Options
from ..streams.reading import Input, Needs, Streamed, rows_of
from ..values.arrays import is_whole
from .clusters import read_blocks, read_periods, read_ways

Reading: TypeAlias = tuple[Rows | Streamed, Covariance]
"""The rows, with whatever the covariance needs for each, and the covariance."""


class CovarianceReader(NamedTuple):
    read: Callable[[Input, Options], Reading]
    arguments: tuple[str, ...] = ()
    """Those that mean something only for this covariance."""
    needs: Needs = Needs()


def _without_arguments(covariance: Covariance) -> CovarianceReader:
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
    lag = options.max_lag
    if lag is None:
        rows, blocks = read_blocks(data, options)
        return rows, BlockJackknife((blocks,))
    rows, periods = read_periods(data, options)
    n = rows.size if periods is None else len(periods.sizes)
    if not is_whole(lag) or not 0 <= int(lag) < n:
        raise ValueError(
            f"max_lag must be a whole number from 0 to {n - 1}, but it is {lag!r}; pass the "
            "number of lags over which errors are correlated, or drop it"
        )
    return rows, NeweyWest(int(lag)) if periods is None else DriscollKraay(int(lag), periods)


def _clustered(kind: Callable[[Ways], Covariance]) -> CovarianceReader:
    def read(data: Input, options: Options) -> Reading:
        rows, ways = read_ways(data, options)
        return rows, kind(ways)

    return CovarianceReader(read, ("clusters",), Needs(labels=(("clusters", "groups"),)))


CovType: TypeAlias = Literal["classic", "HC0", "HC1", "HC2", "HC3", "cluster", "CR1", "HAC"]
COVARIANCES: dict[str, CovarianceReader] = {
    "classic": CovarianceReader(_classic, ("error_cov",), Needs(second_pass=False)),
    **{kind.name: _without_arguments(kind()) for kind in (HC0, HC1, HC2, HC3)},
    "cluster": _clustered(Jackknife),
    "CR1": _clustered(CR1),
    "HAC": CovarianceReader(_serial, ("max_lag", "time"), Needs(labels=(("time",),), ordered=True)),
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
