"""Dask arrays and data frames, on threads and on worker processes."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster
from samples import SECOND_PASSES, SPLITS, answers, assert_same, problem

import ridge_xp as rx

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")
X, Y, OPTIONS = problem("weighted")
W = OPTIONS["sample_weight"]
CHUNKS = (2, 1, 0, 13, 8)


def chunked(array):
    return da.from_array(array, chunks=(CHUNKS, *[2] * (array.ndim - 1)))


def unknown(array, size=7):
    array = da.from_array(array, chunks=size)
    return array[da.ones(24, chunks=size) > 0]


def frame(array):
    return dd.from_pandas(pd.DataFrame(array).add_prefix("c").squeeze(), npartitions=3)


@pytest.mark.parametrize(
    "holders",
    [
        (chunked, chunked, chunked),
        (chunked, np.asarray, list),
        (chunked, unknown, frame),
        (unknown, unknown, unknown),
        (unknown, lambda a: unknown(a, 3), np.asarray),
        (frame, frame, frame),
        (frame, chunked, pd.Series),
        (frame, lambda a: frame(a).repartition(npartitions=2), lambda a: unknown(a, 5)),
        (lambda a: da.from_array(a, (9, -1)).map_blocks(scipy.sparse.csr_array), chunked, chunked),
    ],
)
def test_any_partitions_give_the_in_memory_answer(holders):
    lazy_X, lazy_Y, lazy_w = (hold(x) for hold, x in zip(holders, (X, Y, W), strict=True))
    found, expected = rx.fit(lazy_X, lazy_Y, sample_weight=lazy_w), rx.fit(X, Y, sample_weight=W)
    assert_same(answers(found, X), answers(expected, X))
    assert_same([found.predict(lazy_X).compute()], [expected.predict(X)])
    for scoring in ("r2", "correlation"):
        scores = found.score_targets(lazy_X, lazy_Y, scoring, sample_weight=lazy_w)
        assert_same([scores], [expected.score_targets(X, Y, scoring, sample_weight=W)])


@pytest.mark.parametrize("name", SECOND_PASSES)
def test_robust_covariances(name):
    options, rows = SECOND_PASSES[name]
    rows = {"X": X, "y": Y, "sample_weight": W, **rows}
    found = rx.path(**{key: chunked(x) for key, x in rows.items()}, alphas=[0, 3], **options)
    assert_same(answers(found, X), answers(rx.path(**rows, alphas=[0, 3], **options), X))


@pytest.mark.parametrize("name", [*SPLITS, "default"])
def test_selection(name):
    options, rows = SPLITS.get(name, ({}, {}))
    rows = {"X": X, "y": Y, "sample_weight": W, **rows}
    found = rx.RidgeCV([0, 1, 30], **options).fit(**{key: unknown(x) for key, x in rows.items()})
    assert_same([found.cv_scores_], [rx.select(**rows, alphas=[0, 1, 30], **options).scores])


TABLE = pd.DataFrame(np.c_[X, Y[:, 0], W], columns=[*"abcdyw"]).assign(k=np.arange(24) * 5 % 7)


def from_parquet(table, folder):
    table.to_parquet(folder)
    return dd.read_parquet(folder)


@pytest.mark.parametrize(
    "prepare",
    [
        lambda table, _: table.merge(dd.from_pandas(pd.DataFrame({"k": range(7)}), npartitions=2)),
        lambda table, _: table.set_index("k", drop=False),
        lambda table, _: table.shuffle("k"),
        from_parquet,
        lambda table, folder: from_parquet(table, folder).query("k >= 0"),
    ],
)
def test_columns_of_one_frame_stay_together(prepare, tmp_path):
    table = prepare(dd.from_pandas(TABLE, npartitions=8), tmp_path)
    found, expected = (
        rx.fit(t[[*"abcd"]], t["y"], sample_weight=t["w"], clusters=t["k"], cov_type="cluster")
        for t in (table, TABLE)
    )
    assert_same(answers(found, X), answers(expected, X))
    assert found.score_targets(table, table["y"], sample_weight=table["w"]) == pytest.approx(
        found.r_squared
    )
    assert_same([np.sort(found.predict(table).compute())], [np.sort(expected.predict(X))])


def test_frames_read_from_separate_files(tmp_path):
    table = dd.from_pandas(TABLE, npartitions=8)
    left, right = from_parquet(table, tmp_path / "X"), from_parquet(table[["y"]], tmp_path / "y")
    assert_same(
        [rx.fit(left[["a", "b"]], right["y"]).coefficients],
        [rx.fit(X[:, :2], Y[:, 0]).coefficients],
    )


def test_rows_that_may_not_belong_together_are_refused():
    table, backwards = dd.from_pandas(TABLE, npartitions=4), TABLE["y"][::-1]
    for target in (backwards, dd.from_pandas(backwards, npartitions=3, sort=False)):
        with pytest.raises(ValueError, match="different indexes"):
            rx.fit(table[[*"abcd"]], target)
    table = table.shuffle("k")
    with pytest.raises(ValueError, match="separate shuffles"):
        rx.fit(table[[*"abcd"]].values, table["y"].values)


def test_predictions_stay_lazy():
    path = rx.path(X, Y, [1, 2, 3])
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too early")):
        bounds = path.predict_interval(chunked(X), 0.9, sample_weight=chunked(W + 1))
    assert bounds.shape == (3, 24, 2, 2)
    assert_same([bounds.compute()], [path.predict_interval(X, 0.9, sample_weight=W + 1)])
    with pytest.raises(ValueError, match="level is 90"):
        path.predict_interval(chunked(X), 90)


def test_frame_columns_are_matched_by_name():
    model = rx.Ridge().fit(frame(X), frame(Y[:, 0]))
    assert list(model.feature_names_in_) == ["c0", "c1", "c2", "c3"]
    assert_same([model.predict(frame(X)[["c3", "c2", "c1", "c0"]]).compute()], [model.predict(X)])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((chunked(np.where(np.arange(24)[:, None] == 5, np.nan, X)), Y), "batch 3, X contains NaN"),
        ((chunked(X), Y[:20]), "X has 24 rows"),
        ((unknown(X, 12), unknown(Y, 13)), "y has 1[13] rows"),
        ((X, chunked(Y)), r"pass y.compute\(\)"),
        ((chunked(X)[:0], Y[:0]), "0 sample"),
        ((chunked(W), Y), "two dimensions"),
    ],
)
def test_bad_partitions(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rx.fit(*arguments)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_worker_killed_in_mid_fit_changes_nothing(tmp_path):
    marker = tmp_path / "killed"

    def fatal(block, block_id=None):
        if block_id[0] == 3 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    rows = da.from_array(X, chunks=(5, -1)).map_blocks(fatal, meta=X[:0])
    options = {"cov_type": "HC3", "sample_weight": W}
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "silence_logs": 50}
    # The scheduler serves HTTP even with no dashboard, on port 8787 unless it is given another.
    with LocalCluster(**settings, dashboard_address="127.0.0.1:0") as cluster, Client(cluster):
        found = rx.select(rows, Y, [1, 30], **options)
        predicted = found.best.predict(rows).compute()
    assert marker.exists()
    expected = rx.select(X, Y, [1, 30], **options)
    assert_same([found.scores, predicted], [expected.scores, expected.best.predict(X)])
    assert_same(answers(found.best, X), answers(expected.best, X))
