"""Saving to memory, and taking files apart."""

import io
from pathlib import Path

import numpy as np

import ridge_xp as rx

FORMAT_1, FORMAT_2 = (Path(__file__).parents[1] / f"format_{number}" for number in (1, 2))


def saved(model, **options):
    file = io.BytesIO()
    rx.save(model, file, **options)
    return io.BytesIO(file.getvalue())


def reloaded(model, **options):
    return rx.load(saved(model, **options))


def parts(model, **options):
    """The header and the arrays of a model's file, or of the file at a path."""
    with np.load(model if isinstance(model, Path) else saved(model, **options)) as archive:
        arrays = dict(archive)
    return arrays.pop("header").tobytes().decode(), arrays


def loaded(header, arrays):
    file = io.BytesIO()
    np.savez(file, header=np.frombuffer(header.encode(), np.uint8), **arrays)
    return rx.load(io.BytesIO(file.getvalue()))


def edited(model, old, new):
    header, arrays = parts(model)
    assert old in header
    return loaded(header.replace(old, new), arrays)
