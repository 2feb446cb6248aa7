"""The `clusters` and `time` arguments, as the clusters, periods and blocks of a covariance."""

import math
from collections.abc import Collection, Hashable
from itertools import zip_longest
from typing import Any

import numpy as np

from ..._backend import NUMPY, Array, Indices, library_of
from ...core.covariance.clusters import Ways
from ...core.covariance.totals import Clusters, used_codes
from ...core.passes.rows import Rows
from ..rows.data import Data
from ..rows.options import Options
from ..streams.label_counts import Cell, numbered
from ..streams.reading import Input, Streamed, rows_of
from ..streams.sources import BatchedRows
from ..values.labels import cell_codes, column_names, label_codes, label_columns, time_ranks

MOST_BLOCKS = 300
BLOCK_THRESHOLDS = np.array([math.isqrt((125 * b**3 - 1) // 8) + 1 for b in range(1, MOST_BLOCKS)])
"""The numbers of periods T at which `⌊0.4 T^(2/3)⌋` rises, free of rounding."""


def read_ways(data: Input, options: Options) -> tuple[Rows | Streamed, Ways]:
    """The rows with their codes, and the ways in which they are clustered."""
    rows, name = rows_of(data), "groups" if options.clusters is None else "clusters"
    names: list[str] = []
    if isinstance(data, BatchedRows) and "clusters" in data.reader.label_keys:
        name, cells = data.reader.label_keys["clusters"], _counted(data, "clusters")
        lookups = _ways_of_cells(data.labels("clusters"))
    elif isinstance(data, Data) and (value := getattr(options, name)) is not None:
        columns = label_columns(value, name) if name == "clusters" else [value]
        each = [label_codes(column, name, rows.size, data.table)[0] for column in columns]
        codes, *lookups = each if len(each) == 1 else cell_codes(*each)
        (rows, cells), names = _coded(data.rows, codes), column_names(value, columns)
    else:
        raise ValueError(
            f"cov_type={options.cov_type!r} needs labels; pass clusters, one for each row"
        )
    found = zip_longest([*(_merged(cells, lookup) for lookup in lookups), cells], names)
    ways = tuple(way._replace(name=own or "") for way, own in found)
    if min(map(_most_used, ways)) < 2:
        raise ValueError(
            f"{'a column of ' * bool(lookups)}{name} has only one cluster with any weight; a "
            "cluster covariance needs at least two, and dozens to be reliable"
        )
    return rows, ways


def read_periods(data: Input, options: Options) -> tuple[Rows | Streamed, Clusters | None]:
    """The rows with their codes, and the periods in order, unless there is no `time`."""
    rows = rows_of(data)
    labels: Collection[Any]
    if isinstance(data, BatchedRows) and "time" in data.reader.label_keys:
        cells, labels = _counted(data, "time"), data.labels("time")
    elif isinstance(data, Data) and options.time is not None:
        codes, labels = label_codes(options.time, "time", rows.size, data.table)
        rows, cells = _coded(data.rows, codes)
    else:
        return rows, None
    periods = _merged(cells, time_ranks(labels))
    if _most_used(periods) < 2:
        raise ValueError("time has only one period with any weight; HAC needs dozens")
    return rows, periods


def read_blocks(data: Input, options: Options) -> tuple[Rows | Streamed, Clusters]:
    """Blocks of consecutive periods, of nearly equal length. With no `time`, a row is a period."""
    rows, periods = read_periods(data, options)
    library = rows.library
    if isinstance(rows, BatchedRows):
        count = rows.n_used if periods is None else len(periods.sizes)
        edges = np.asarray(_block_edges(NUMPY.count(count), count))
        sizes = np.diff([0, *edges, count])
        blocks = Clusters(None, sizes, library.constant(np.ones(len(sizes))))
        if periods is None:
            return rows.in_blocks(edges), blocks
        lookup = np.repeat(np.arange(len(sizes)), sizes)
        sizes = np.bincount(lookup, periods.sizes).astype(np.intp)
        return rows, blocks._replace(lookup=lookup[periods.lookup], sizes=sizes)
    assert isinstance(rows, Rows)
    if periods is not None:
        used = periods.used
    else:
        used = NUMPY.zeros(rows.size) + 1 if rows.weight is None else library.replicate(rows.weight)
    if not library.is_traced(used):
        blocks_of = np.asarray(_blocks(NUMPY.asarray(library_of(used).to_host(used))))
        if periods is not None:
            assert periods.lookup is not None
            return rows, _merged(periods, blocks_of)._replace(lookup=blocks_of[periods.lookup])
        return _coded(rows, blocks_of)
    # Traced weights hide which rows a block has.
    codes, count = _blocks(used), _block_count(used.shape[0])
    if periods is not None:
        assert rows.codes is not None
        codes = library.take_rows(
            codes, library.take_rows(library.asarray(periods.lookup), rows.codes)
        )
    rows = rows._replace(codes=codes)
    return rows, Clusters(None, np.full(count, rows.size), used_codes(rows, count))


def _block_count(periods: int) -> int:
    return 1 + int(np.count_nonzero(periods >= BLOCK_THRESHOLDS))


def _block_edges(periods: Array, most: int) -> Array:
    """Where each block but the first begins, for a number of `periods` that is at most `most`."""
    library = library_of(periods)
    most = most if library.is_traced(periods) else int(periods)
    if _block_count(most) < 3:
        raise ValueError(
            f"cov_type='HAC' without max_lag needs at least {BLOCK_THRESHOLDS[1]} periods, but "
            f"there are {most}; for a short panel use cov_type='cluster' with the units as clusters"
        )
    count = 1 + library.xp.count_nonzero(periods >= library.asarray(BLOCK_THRESHOLDS))
    numbers = 1 + library.arange(_block_count(most) - 1)
    return numbers * (periods // count) + (numbers * (periods % count) + count - 1) // count


def _blocks(used: Array) -> Array:
    """The block of each period, counting only those whose entry in `used` is positive."""
    xp = library_of(used).xp
    edges = _block_edges(xp.count_nonzero(used), used.shape[0])
    return xp.searchsorted(edges, xp.cumulative_sum(used > 0))


def _coded(rows: Rows, codes: Indices) -> tuple[Rows, Clusters]:
    rows, sizes = rows._replace(codes=rows.library.asarray(codes)), np.bincount(codes)
    return rows, Clusters(None, sizes, used_codes(rows, len(sizes)), codes)


def _counted(data: BatchedRows, role: str) -> Clusters:
    sizes = data.label_sizes(role)
    return Clusters(None, sizes, data.library.constant(np.ones(len(sizes))))


def _merged(cells: Clusters, lookup: Indices) -> Clusters:
    """The unions of the cells that have the same entry in `lookup`."""
    library, sizes = library_of(cells.used), np.bincount(lookup, cells.sizes).astype(np.intp)
    if library.is_traced(cells.used):
        each = Rows(cells.used[:, None], weight=cells.used, codes=library.asarray(lookup))
        return Clusters(lookup, sizes, used_codes(each, len(sizes)), cells.cells)
    used = np.bincount(lookup, library.to_host(cells.used)) > 0
    return Clusters(lookup, sizes, library.constant(used.astype(float)), cells.cells)


def _most_used(clusters: Clusters) -> int:
    library, used = library_of(clusters.used), clusters.used
    return len(clusters.sizes) if library.is_traced(used) else int(library.to_host(used).sum())


def _ways_of_cells(labels: list[Hashable]) -> list[Indices]:
    """Each cell's cluster in either way, or nothing if the labels are not two-way."""
    cells = [label for label in labels if isinstance(label, Cell)]
    if 0 < len(cells) < len(labels):
        raise ValueError("clusters has two columns in only some batches; give all the same ones")
    ways = [(way, numbered(dict.fromkeys(way))) for way in zip(*cells, strict=True)]
    return [np.array([codes[label] for label in way]) for way, codes in ways]
