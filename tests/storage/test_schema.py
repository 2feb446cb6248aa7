"""Format 2 covers every field, its pinned files open, and damaged files are refused."""

import inspect
import io
import json
import zipfile

import numpy as np
import pinned
import pytest
from samples import X, assert_same, y
from saved import FORMAT_1, FORMAT_2, edited, loaded, parts, saved

import ridge_xp as rx
from ridge_xp.storage.schema import NOT_STORED, SCHEMA

pytestmark = pytest.mark.filterwarnings("ignore::ridge_xp.GridEdgeWarning")


@pytest.mark.parametrize("kind", SCHEMA, ids=lambda kind: kind.__name__)
def test_every_field_is_stored_or_declared_not_to_be(kind):
    listed = [*SCHEMA[kind].attributes.values(), *NOT_STORED.get(kind, ())]
    assert sorted(x.lstrip("_") for x in listed) == sorted(inspect.signature(kind).parameters)


@pytest.mark.parametrize("name", pinned.MODELS)
def test_pinned_files(name):
    (fit, rows), model = pinned.MODELS[name], rx.load(FORMAT_2 / f"{name}.npz")
    expected = json.loads((FORMAT_2 / "expected.json").read_text())[name]
    assert_same(pinned.values(model, rows)[: len(expected)], expected)
    found, fresh = (
        [x.p_values(), x.confidence_intervals(), x.predict_interval(rows)]
        for x in map(pinned.fitted, (model, fit()))
    )
    assert_same(found, fresh, 1e-7)


@pytest.mark.parametrize("name", pinned.KINDS)
def test_pinned_files_of_each_kind(name):
    expected = json.loads((FORMAT_2 / "expected.json").read_text())[name]
    assert_same(pinned.kind_values(rx.load(FORMAT_2 / f"{name}.npz")), expected)


def test_pinned_files_are_not_written_twice(tmp_path):
    (tmp_path / "wide.npz").touch()
    with pytest.raises(FileExistsError, match="--overwrite"):
        pinned.write(tmp_path)


def test_an_absent_field_takes_its_default():
    model = edited(rx.Ridge().fit(X, y), ', "sum_to_zero": null', "")
    np.testing.assert_allclose(model.p_values(), rx.fit(X, y).p_values())
    assert edited(rx.Ridge().fit(X, y), '["solver", "auto"], ', "").solver == "auto"


FILES = [FORMAT_1 / f"{name}.npz" for name in ("sparse", "selection", "unsolved")]
FILES += [FORMAT_2 / f"{name}.npz" for name in ("sparse", "outlying", "moments", "cluster")]


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_an_array_of_the_wrong_shape_or_type_is_refused(file):
    header, arrays = parts(file)
    unchecked = {"unsolved": ("array0", "array33")}.get(file.stem, ())  # The option `alphas`
    for name, array in arrays.items():
        rest = {key: x for key, x in arrays.items() if key != name}
        wrong = [array[None], array.astype(str)]
        if array.ndim and array.dtype.kind == "f":
            wrong.append(np.concatenate([array, array], axis=-1))
        for damaged in (rest, *(rest | {name: x} for x in wrong if name not in unchecked)):
            with pytest.raises(ValueError, match="is damaged"):
                loaded(header, damaged)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"sandwich": null, ', ""),
        ('"sandwich": null', '"sandwich": 1'),
        ('"sandwich": null', '"sandwich": null, "unknown": 1'),
        ('"has_alphas": false', '"has_alphas": "no"'),
        ('"solver": "cholesky"', '"solver": "other"'),
        ('"C(g)[u]", ', ""),
        ('"Ridge"', '"RidgeCV"'),
        ('"widths": [2', '"widths": [3'),
        ("poly(a, 2)", "poly(a, 2000000000)"),
        ('{"type": "tuple", "value": ["np.exp(c)", "python"]}', ""),
        ('"format": 2', '"format": 0'),
    ],
)
def test_a_damaged_header_is_refused(old, new):
    with pytest.raises(ValueError, match="is damaged"):
        edited(FORMAT_2 / "formula.npz", old, new)


def test_a_pending_solve_without_its_alpha_is_refused():
    with pytest.raises(ValueError, match="is damaged"):
        edited(FORMAT_2 / "unsolved.npz", '["alpha", 1.0], ', "")


def test_a_column_number_out_of_range_is_refused():
    header, arrays = parts(rx.fit(X, y, penalty_factor=[1, 0, 1]))
    (name,) = (name for name, x in arrays.items() if x.dtype.kind == "i" and x.ndim)
    with pytest.raises(ValueError, match="is damaged"):
        loaded(header, arrays | {name: np.array([3])})


def test_a_huge_declared_shape_is_refused_before_it_is_allocated():
    file = io.BytesIO()
    with zipfile.ZipFile(saved(rx.fit(X, y))) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            huge = b"(999999999999999,), }"
            new.writestr(name, old.read(name).replace(b"(3,), }".ljust(len(huge)), huge))
    with pytest.raises(ValueError, match="shorter than its shape"):
        rx.load(file)
