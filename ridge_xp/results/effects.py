"""A result's fixed effects: as tables, and in the predictions and scores of new rows."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .._backend import Array, library_of
from ..inputs.rows.data import Data
from .fitted import Fitted
from .reports.coefficients import frame_kind, long_frame, target_keys


def plus_effects(predicted: Array, effects: Array, data: Data) -> Array:
    """(n, a, k) predictions, plus each row's entries of the (levels, a, k) `effects`."""
    assert data.levels, "the rows were read without their levels"
    library = library_of(effects)
    for numbers in data.levels:
        predicted = predicted + library.take_rows(effects, library.asarray(numbers))
    if data.left_out is None:
        return predicted
    return library.xp.where(data.left_out[:, None, :], np.nan, predicted)


def effect_tables(result: Fitted) -> dict[str, Any]:
    """A frame for each set, with a row for each penalty, target and level."""
    library, model, layout = result._library, result._state, result._layout
    if model.effects is None:
        return {}
    if not result._is_concrete:
        raise TypeError("fixed_effects needs one result with values; read it outside jit and vmap")
    header, frame = layout.header, frame_kind(None, layout.header, "fixed_effects")
    values = library.to_host(library.stop_gradient(model.effects))
    if model.ok is not None:
        values = np.where(library.to_host(model.ok), values, np.nan)
    keys: dict[str, Any] = {}
    if layout.has_alphas:
        keys["alpha"] = library.to_host(library.stop_gradient(model.alpha))[..., None]
    keys |= target_keys(header, values.shape[2])
    tables, edges = {}, accumulate((len(own.levels) for own in layout.absorbed), initial=0)
    for own, (start, stop) in zip(layout.absorbed, pairwise(edges), strict=True):
        effects, kinds = np.moveaxis(values[start:stop], 0, -1), set(map(type, own.levels))
        # A column of a frame has one type, so levels of several are shown as text.
        plain = len(kinds) == 1 and tuple not in kinds
        columns = keys | {"level": np.array(own.levels if plain else [*map(str, own.levels)])}
        columns |= {"component": np.array(own.components)} if own.components else {}
        tables[own.name] = long_frame(columns | {"effect": effects}, effects.shape, frame)
    return tables
