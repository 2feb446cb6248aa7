"""A stream must give the same rows again, and in the same order where that matters."""

from itertools import chain, pairwise, repeat

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import SECOND_PASSES, SPLITS, batches, problem
from scipy import sparse

import ridge_xp as rx
from ridge_xp._backend import library_of

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")

X, Y, OPTIONS = problem("tall")
ROWS = {"X": X, "y": Y, "sample_weight": np.linspace(1, 2, 24), "clusters": np.arange(24) % 5 - 2}
OTHER_ROWS = "other rows when they were read again"


def passes(first, later, cuts=(9,), later_cuts=(9,)):
    """A stream that gives `first` once, and then `later`."""

    def split(rows, cuts):
        held = {key: np.asarray(x) if isinstance(x, list) else x for key, x in rows.items()}
        spans = [slice(*span) for span in pairwise([0, *cuts, rows["X"].shape[0]])]
        return [
            {key: x[span] if hasattr(x, "iloc") else x[span, ...] for key, x in held.items()}
            for span in spans
        ]

    return chain([split(first, cuts)], repeat(split(later, later_cuts))).__next__


@given(
    key=st.sampled_from(["X", "y", "sample_weight"]),
    place=st.integers(0, 95),
    bits=st.sets(st.integers(0, 52), min_size=1, max_size=2),
)
def test_a_change_in_any_bit_is_refused(key, place, bits):
    changed = ROWS[key].copy()
    changed.reshape(-1).view(np.int64)[place % changed.size] ^= sum(1 << bit for bit in bits)
    with pytest.raises(ValueError, match=OTHER_ROWS):
        rx.fit(passes(ROWS, ROWS | {key: changed}), cov_type="cluster")


CHANGES = {
    "columns": {"X": X[:, ::-1]},
    "signs": {"X": X * [-1, -1, 1, 1]},
    "fewer columns": {"X": X[:, :3]},
    "pairing": {"y": Y[::-1]},
    "targets": {"y": Y[:, ::-1]},
    "weights": {"sample_weight": ROWS["sample_weight"][::-1]},
    "clusters": {"clusters": np.roll(ROWS["clusters"], 1)},
    "merged clusters": {"clusters": np.maximum(ROWS["clusters"], -1)},
    "new clusters": {"clusters": ROWS["clusters"] + 10},
    "fewer rows": {key: x[:-1] for key, x in ROWS.items()},
    "more rows": {key: np.concatenate([x, x]) for key, x in ROWS.items()},
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_other_rows_are_refused(change, hold):
    first, later = (rows | {"X": hold(rows["X"])} for rows in (ROWS, ROWS | change))
    with pytest.raises(ValueError, match=OTHER_ROWS):
        rx.fit(passes(first, later), cov_type="cluster")


@pytest.mark.parametrize(
    ("key", "values"), [("groups", list("abc") * 8), ("error_cov", Y[:, 0] ** 2)]
)
def test_other_groups_and_variances_are_refused(key, values):
    first = {"X": X, "y": Y, key: values}
    with pytest.raises(ValueError, match=OTHER_ROWS):
        rx.select(passes(first, first | {key: values[::-1]}))


def test_a_stream_that_leaves_out_weights_of_one():
    first = {"X": X, "y": Y}
    found = rx.fit(passes(first, first | {"sample_weight": np.ones(24)}), cov_type="HC0")
    assert_allclose(found.standard_errors(), rx.fit(X, Y, cov_type="HC0").standard_errors())


def test_other_features_beside_a_timestamp_are_refused(xp):
    first, later = ({"X": xp(np.c_[x, 1e12 + 1e9 * np.arange(24)]), "y": xp(Y)} for x in (X, X + 1))
    with pytest.raises(ValueError, match=OTHER_ROWS):
        rx.fit(passes(first, later, (12,), (12,)), cov_type="HC0")


def test_a_shuffled_stream_on_every_backend(xp):
    first, later = (
        {"X": xp(X[order]), "y": xp(Y[order])} for order in (slice(24), slice(24, None, -1))
    )
    found = rx.fit(passes(first, later, (12,), (12,)), cov_type="HC0")
    xp.close(found.standard_errors(), rx.fit(X, Y, cov_type="HC0").standard_errors())
    with pytest.raises(ValueError, match="in another order"):
        rx.fit(passes(first, later, (12,), (12,)), cov_type="HAC", max_lag=2)


BY_POSITION = ("HAC", "folds", "origin", "shuffled", "series", "group splitter")


@pytest.mark.parametrize("name", [*SECOND_PASSES, *(x for x in SPLITS if x not in ("gcv", "reml"))])
def test_order_matters_only_where_positions_do(name):
    options, extra = (SECOND_PASSES | SPLITS)[name]
    rows, order = {"X": X, "y": Y, **extra}, np.random.default_rng(0).permutation(24)

    def answer(**source):
        selection = rx.select(
            **source, alphas=[1, 9], **{"cv": None if "groups" in rows else "loo"} | options
        )
        return np.append(selection.scores, selection.best.standard_errors())

    assert_allclose(answer(X=passes(rows, rows, later_cuts=(1, 4, 20))), answer(**rows))
    shuffled = passes(rows, {key: x[order] for key, x in rows.items()}, later_cuts=(5, 6))
    if name in BY_POSITION:
        with pytest.raises(ValueError, match="in another order"):
            answer(X=shuffled)
    else:
        assert_allclose(answer(X=shuffled), answer(**rows))


def test_the_same_values_in_another_holder_are_the_same_rows():
    whole = np.floor(X)
    frame, expected = pd.DataFrame(whole, columns=list("abcd")), rx.fit(whole, Y, cov_type="HC0")
    for first, later in (
        (frame, frame.iloc[:, ::-1].astype(int)),
        (whole, sparse.csr_array(whole)),
        (whole, np.asfortranarray(whole, np.float32)),
    ):
        found = rx.fit(passes({"X": first, "y": Y}, {"X": later, "y": Y}), cov_type="HC0")
        assert_allclose(found.standard_errors(), expected.standard_errors())


@pytest.mark.usefixtures("small_blocks")
def test_many_small_clusters_and_groups():
    rng = np.random.default_rng(0)
    rows = {
        "X": rng.normal(size=(600, 2)),
        "y": rng.normal(size=600),
        "groups": rng.integers(300, size=600),
    }
    options = {"alphas": [1.0], "cv": 3, "cov_type": "cluster"}
    expected = rx.select(**rows, **options)
    lazy = rows | {"X": da.from_array(rows["X"], 30)}
    for source in ({"X": batches(range(7, 600, 17), **rows)}, lazy):
        found = rx.select(**source, **options)
        assert_allclose(found.fold_scores, expected.fold_scores)
        assert_allclose(found.best.standard_errors(), expected.best.standard_errors())


@pytest.mark.usefixtures("small_blocks")
def test_each_batch_sums_only_its_own_clusters(xp64, monkeypatch):
    counts, library = [], library_of(xp64([0.0]))
    segment_sum = type(library).segment_sum

    def counting(self, values, scale, labels, count):
        counts.append(count)
        return segment_sum(self, values, scale, labels, count)

    if not library.mutable:
        pytest.skip("JAX keeps one shape for all batches")
    rng = np.random.default_rng(0)
    rows = {
        "X": rng.normal(size=(400, 2)),
        "y": rng.normal(size=400),
        "clusters": np.arange(400) // 2,
    }
    expected = rx.fit(**rows, cov_type="cluster").standard_errors()
    parts = [x | {"X": xp64(x["X"]), "y": xp64(x["y"])} for x in batches(range(5, 400, 5), **rows)]
    monkeypatch.setattr(type(library), "segment_sum", counting)
    xp64.close(rx.fit(parts, cov_type="cluster").standard_errors(), expected)
    assert sum(counts) < 200 * len(parts) / 5
