"""Format 2: the name in a file of each type and field, and the shape of each array.

A field is written `"name in the file": "attribute"`, and an array's adds `": shape"`. So renaming
an attribute changes one line here and no file. A field that a file lacks takes its default.

A shape may start with `int`, `bool` or `label`, and is otherwise of floats. Its letters are a
alphas, k targets, p features, q = 1 + p, m rows of the Gram factor, r directions, s spanning rows,
c bands, e fixed effects, g grid points, l landmarks and b problems. `a|1` may also be 1, `_` is any
length, and `or` joins shapes. An array with no shape given is one number. Each field must match its
annotation.
"""

from typing import Any, NamedTuple

from .._backend import Array
from ..core.covariance.base import Meat, Sandwich
from ..core.effects.levels import AbsorbedSet
from ..core.factorization.likelihood import BandPenalties
from ..core.fitting.model import Model
from ..core.kernel_ridge.columns import Kernel
from ..core.kernel_ridge.fitting import KernelModel
from ..core.kernel_ridge.search import KernelScores
from ..core.many.errors import Errors
from ..core.many.fits import Fits
from ..core.many.solving import Flags, Solution
from ..core.passes.centring import Centre
from ..core.selection.search import Search
from ..core.structures.moments import Decay, FactoredMoments
from ..core.structures.penalty import Bounds, Penalty
from ..core.structures.spectrum import Basis, Spectrum
from ..inputs.formulas import Formula
from ..inputs.rows.classes import Classes
from ..inputs.values.header import Header, Term
from ..inputs.values.parts import Parts
from ..results.kernel import KernelLayout, KernelResult, KernelState
from ..results.layout import Layout
from ..results.many import Labels, ManyFits, ManyLayout
from ..results.moments import MomentsLayout
from ..results.result import RidgeResult
from ..results.selection import Selection, SelectionLayout
from ..training import Training

FORMAT = 2


class StoredMoments(NamedTuple):
    """The parts of `Moments`."""

    stack: tuple[FactoredMoments, ...]
    ok: Array | None
    layout: MomentsLayout


class StoredEstimator(NamedTuple):
    """The parts of an estimator. Its options have their public names."""

    name: str
    options: dict[str, Any]
    training: Training | KernelResult


class Entry:
    """The name of a type in a file, and the attribute and shape of each of its fields."""

    def __init__(self, name: str, /, **fields: str) -> None:
        self.name = name
        self.attributes = {key: text.partition(":")[0] for key, text in fields.items()}
        self.shapes = {key: text.partition(":")[2] for key, text in fields.items()}


SCHEMA: dict[type, Entry] = {
    StoredEstimator: Entry("estimator", name="name", options="options", training="training"),
    Training: Entry(
        "training",
        outcome="outcome",
        moments="moments",
        options="options",
        formula="formula",
        classes="classes",
    ),
    Classes: Entry("classes", labels="labels: label _", multilabel="multilabel", names="names"),
    RidgeResult: Entry("result", model="_state", layout="_layout"),
    Selection: Entry("selection", search="_state", layout="_layout"),
    ManyFits: Entry("many_fits", fits="_state", layout="_layout"),
    Fits: Entry(
        "fits",
        solution="solution",
        n_samples="n: int b k|1",
        forecasts="forecasts: b k",
        errors="errors",
    ),
    Solution: Entry(
        "solution",
        coefficients="coef: b k p",
        intercept="intercept: b k",
        r_squared="r_squared: b k",
    ),
    Errors: Entry(
        "errors",
        standard_errors="standard_errors: b k q",
        centre="centre: b k q",
        scale="scale: b k q",
        unit_variance="unit_variance: b k|1 q",
        total_squares="total_squares: b k 1",
        df="df: b k|1 1",
    ),
    ManyLayout: Entry("many_layout", header="header", flags="flags", labels="labels"),
    Flags: Entry("flags", intercept="intercept", standardize="standardize"),
    Labels: Entry("problem_labels", keys="keys: label b", groups="groups: label b"),
    StoredMoments: Entry("moments", parts="stack", ok="ok: bool", layout="layout"),
    Search: Entry(
        "search",
        alphas="alphas: g",
        losses="losses: g _ k",
        model="model",
        predictions="predictions: _ k",
        bands="bands",
    ),
    BandPenalties: Entry(
        "band_penalties",
        alphas="alphas: k c",
        noise="noise: k",
        mean_eigenvalues="mean_eigenvalues: k c",
    ),
    KernelResult: Entry("kernel_result", state="_state", layout="_layout"),
    KernelState: Entry("kernel_state", model="model", scores="scores"),
    KernelModel: Entry(
        "kernel_model",
        landmarks="landmarks: l p",
        coefficients="coef: k l",
        intercept="intercept: k",
        alpha="alpha: k|1",
        targets="targets: l k",
        weight="weight: l",
        root="root: l r",
        prior_variance="prior_variance:",
        moments="moments",
    ),
    KernelScores: Entry(
        "kernel_scores", alphas="alphas: g", losses="losses: g k", by_gamma="by_gamma: _"
    ),
    KernelLayout: Entry("kernel_layout", header="header", kernel="kernel", per_target="per_target"),
    Kernel: Entry(
        "kernel",
        name="name",
        gamma="gamma",
        degree="degree",
        coef0="coef0",
        nu="nu",
        intercept="intercept",
    ),
    Model: Entry(
        "model",
        coefficients="coef: a k p",
        alpha="alpha: a k|1",
        moments="moments",
        penalty="penalty",
        spectrum="spectrum",
        sigma2="sigma2: k|1",
        sandwich="sandwich",
        residuals="residuals: _ a k",
        ok="ok: bool a 1",
        effects="effects: e a k",
        groups="groups",
        mean_gaps="mean_gaps: k p",
        faces="submodels",
    ),
    FactoredMoments: Entry(
        "factored_moments",
        gram_factor="gram_factor: m p",
        rhs="rhs: m k",
        rss="rss: k",
        rank="rank: int",
        norms="norms: p",
        means="centre",
        intercept="intercept",
        n_samples="n: int",
        weight="weight",
        log_weight="log_weight",
        tss="tss: k",
        y_mean="y_mean: k",
        merges="merges",
        absorbed="absorbed",
        decay="decay",
    ),
    Decay: Entry("decay", squared="squared", total="total", squares="squares"),
    Centre: Entry(
        "means",
        x_high="origin: p",
        x_low="offset: p",
        y_high="y_origin: k",
        y_low="y_offset: k",
    ),
    Penalty: Entry(
        "penalty",
        factor="factor: p",
        free="free: int _",
        sum_to_zero="sum_to_zero: int _ p",
        mean="mean: k|1 p",
        bounds="bounds",
    ),
    Bounds: Entry("bounds", low="low: p", high="high: p"),
    Spectrum: Entry(
        "spectrum",
        eigenvalues="eigenvalues: r",
        present="present: r",
        coordinates="coordinates: k r",
        rss="rss: k",
        df="df",
        log_det="log_det",
        left="left: m r",
        basis="basis",
    ),
    Basis: Entry(
        "basis",
        scale="scale: p",
        span="span: s p",
        mix="mix: s r",
        free="free: _ r",
        slot="slot: int p",
    ),
    Sandwich: Entry(
        "sandwich",
        ridge="ridge",
        least_squares="least_squares",
        df="df: () or q",
        unsupported="unsupported: _ r",
        meat_df="meat_df: ()",
    ),
    Meat: Entry(
        "meat", matrix="matrix: a|1 k|1 r r", factor="factor: a|1 k|1 _ r", crossed="crossed"
    ),
    Layout: Entry(
        "result_layout",
        header="header",
        has_alphas="has_alphas",
        intercept="intercept",
        solver="solver",
        covariance="covariance",
        bands="bands",
        absorbed="absorbed",
        formula="formula",
        members="members",
        labels="labels",
    ),
    AbsorbedSet: Entry("absorbed_set", name="name", levels="levels", components="components"),
    SelectionLayout: Entry(
        "selection_layout", best="best", criterion="criterion", per_target="per_target"
    ),
    MomentsLayout: Entry("moments_layout", header="header", centred="centred"),
    Header: Entry(
        "header",
        has_targets="has_targets",
        single_precision="single_precision",
        feature_names="names",
        target_names="target_names",
        frame="frame",
        response="response",
        roundings="roundings",
        drops_missing="drops_missing",
        terms="terms",
    ),
    Parts: Entry("parts", labels="labels", codes="codes"),
    Term: Entry("term", name="name", columns="columns", shape="shape", sum_to_zero="sum_to_zero"),
    Formula: Entry(
        "formula",
        text="text",
        response="response",
        terms="terms",
        intercept="intercept",
        variables="variables",
        transforms="transforms",
        levels="levels",
        absent="absent",
        orders="orders",
        widths="widths",
        fit_intercept="fit_intercept",
        absorbed="absorbed",
        averaged="averaged",
        legacy="legacy",
        drops_missing="drops_missing",
    ),
}

NOT_STORED: dict[type, tuple[str, ...]] = {
    Kernel: ("function",),
    Model: ("kernel",),
    Fits: ("parts",),
    Labels: ("windows",),
    FactoredMoments: ("d_xty", "original_norms"),
    Spectrum: ("tangents",),
    Training: ("cv_results",),
}
"""Derivatives, and what is computed again when it is needed. They load as None."""

ESTIMATORS: tuple[str, ...] = ("Ridge", "RidgeCV", "RidgeClassifier", "RidgeClassifierCV")
ESTIMATORS += ("KernelRidge", "KernelRidgeCV")
SPLITTERS = {"KFold", "LeaveOneOut", "LeavePOut", "RepeatedKFold", "ShuffleSplit"}
SPLITTERS |= {"GroupKFold", "GroupShuffleSplit", "LeaveOneGroupOut", "LeavePGroupsOut"}
SPLITTERS |= {"RepeatedStratifiedKFold", "StratifiedGroupKFold", "StratifiedKFold"}
SPLITTERS |= {"PredefinedSplit", "StratifiedShuffleSplit", "TimeSeriesSplit"}
