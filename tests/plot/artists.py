"""Reads back what a plot has drawn."""

import numpy as np


def drawn(ax, label):
    (artist,) = (x for x in (*ax.lines, *ax.collections) if x.get_label().startswith(label))
    return artist


def band(artist, x):
    points = artist.get_paths()[0].vertices
    return [np.sort(points[points[:, 0] == at, 1])[[0, -1]] for at in x]


def bars(artist):
    return np.array(artist.get_segments())


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def tick_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def close(actual, expected, tolerance=1e-8):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
