"""Files of format 1, converted to today's records. That format is frozen, and so is this module.

It stored each object's private attributes, as ``["object", class, state]``, and a gallery's
entries with the calibration already in them. Every name that is quoted here is a name in such a
file.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cdm._base.scorer import Scorer
from cdm._calibration.calibration import Calibration
from cdm._engine.items import Items
from cdm._engine.store import Store
from cdm._gallery.labels import EntryLabels
from cdm._gallery.state import State
from cdm._index.index import Index
from cdm._measures.compose.cohort.scorer import CohortScorer
from cdm._measures.compose.preprocessed.scorer import PreprocessedScorer
from cdm._measures.conjugate.bernoulli.scorer import BernoulliScorer
from cdm._measures.gaussian.scorer import FisherFeatures, GaussianScorer
from cdm._measures.mixture.scorer import MixtureScorer
from cdm._storage import tree
from cdm._storage.estimators import Frozen, Saved
from cdm._util.columns import Columns
from cdm._util.types import FLOAT32, FLOAT64, Array
from cdm.kaldi._transform import VectorTransform

# Classes whose fields are those of version 1 of a tag.
_UNCHANGED = {
    "Bins": "bins",
    "Calibration": "calibration",
    "Categories": "categories",
    "ClassStatistics": "statistics",
    "Discriminant": "discriminant",
    "Estimate": "estimate",
    "GaussianModel": "gaussian model",
    "GaussianSettings": "settings",
    "LocalSpace": "local space",
    "LocalTraining": "local training",
    "LowRankProjection": "low-rank projection",
    "Shrinkage": "shrinkage",
    "Summary": "summary",
}
# Classes that are now part of a scorer. They are read as dictionaries.
_DISSOLVED = {
    "BetaPrior",
    "DirichletPrior",
    "FeatureModel",
    "GaussianChunks",
    "GaussianSpace",
    "GaussianTrained",
    "MixtureSpace",
    "NormalGammaPrior",
    "QuadraticScorer",
}
_GAUSSIAN = "shrinkage length_norm calibrate rank method marginal verbose"
_PARAMETERS = {
    "BernoulliCDM": "binarize calibrate verbose",
    "CohortNormalized": "measure cohort top",
    "CompressionCDM": "compressor",
    "FamilyCDM": "measures calibrate verbose",
    "FeatureCDM": "form p categorical loss smoothing verbose",
    "GaussianCDM": _GAUSSIAN,
    "LocalCDM": "n_local loss standardize verbose",
    "MixtureCDM": f"n_components within random_state {_GAUSSIAN}",
    "MultinomialCDM": "calibrate verbose",
    "NormalGammaCDM": "calibrate verbose",
    "PairCDM": "classifier penalty random_state verbose",
    "PosteriorCDM": "estimator loss form verbose",
    "Preprocessed": "transformer measure",
    "VectorTransformer": "mean matrix length_norm",
}


def converted(root: Any, arrays: list[Array]) -> Any:
    """A `Saved` estimator, or the `State` of a gallery."""
    return tree.rebuild(root, arrays, _element)


def _element(node: Any, value: Callable[[Any], Any]) -> Any:
    match node:
        case ["frozen", inner]:
            return Frozen(value(inner))
        case ["object", "Gallery", ["dict", *_] as state]:
            return _gallery(value(state))
        case ["object", str(name), ["dict", *_] as state] if name in _UNCHANGED:
            return _record(_UNCHANGED[name], **value(state))
        case ["object", str(name), ["dict", *_] as state] if name in _DISSOLVED:
            return value(state)
        case ["object", str(name), ["dict", *_] as state] if name in _PARAMETERS:
            return _estimator(name, value(state))
    raise ValueError(f"unknown element {str(node)[:60]}")


def _record(tag: str, /, **fields: Any) -> Any:
    return tree.record(tag, 1, **fields)


def _estimator(name: str, state: dict[str, Any]) -> Saved:
    parameters = {key: state[key] for key in _PARAMETERS[name].split()}
    attributes = {
        key: own for key, own in state.items() if not key.startswith("_") and key not in parameters
    }
    output = state.get("_sklearn_output_config", {}).get("transform")
    public = f"kaldi.{name}" if name == "VectorTransformer" else name
    return Saved(public, parameters, attributes, _fit(name, state), output)


def _columns(name: str, attributes: dict[str, Any]) -> Columns:
    names = attributes.get("feature_names_in_")
    return Columns(name, attributes.get("n_features_in_"), None if names is None else tuple(names))


def _fit(name: str, state: dict[str, Any]) -> Any:
    """The scorer, or None if the estimator was saved before its fit."""
    common: dict[str, Any] = {
        "columns": _columns(name, state),
        "calibration": state.get("_calibration"),
    }
    match name, state:
        case "GaussianCDM", _:
            return _gaussian(state, common["columns"])
        case "MixtureCDM", {"_space": mixture}:
            # A lone component held the calibration.
            common["calibration"] = common["calibration"] or mixture["components"][0]["calibration"]
            components, front = tuple(map(_space, mixture["components"])), mixture["front"]
            own = {**mixture, "components": components, "front": front and _space(front)}
            return _record("mixture", **own, **common)
        case "BernoulliCDM", {"_prior": prior}:
            used = prior.pop("columns")
            return _record("bernoulli", used=used, units=common["calibration"], **prior, **common)
        case "MultinomialCDM", {"_prior": prior}:
            return _record("multinomial", **prior, **common)
        case "NormalGammaCDM", {"_prior": prior}:
            return _record("normal-gamma", used=prior.pop("columns"), **prior, **common)
        case "CompressionCDM", _:
            return _record("compression", compressor=state["compressor"], **common)
        case "FamilyCDM", {"measures_": parts, "weights_": weights}:
            scorers = tuple(map(_scorer, parts))
            return _record("family", parts=scorers, weights=weights.copy(), **common)
        case "PairCDM", {"_scorer": quadratic, "_space": space}:
            own = _with_calibration(quadratic, common["calibration"])
            return _record("quadratic", space=_space(space), **own, columns=common["columns"])
        case "PosteriorCDM", {"_models": models, "_sizes": sizes, "_matrices": matrices}:
            return _record("posterior", models=models, sizes=sizes, matrices=matrices, **common)
        case "FeatureCDM", {"_model": model, "p_": p}:
            return _record("feature", **model, p=p, **common)
        case "LocalCDM", {"_space": space, "_training": training, "n_local_": n_local}:
            return _record("local", space=space, training=training, n_local=n_local, **common)
        case "CohortNormalized", _ if inner := _scorer(state.get("measure_", state["measure"])):
            scorer = CohortScorer.around(inner, state["cohort"], int(state["top"]), name)
            return scorer.calibrated(common["calibration"])
        case "Preprocessed", _ if inner := _scorer(state.get("measure_", state["measure"])):
            return _preprocessed(_unfrozen(state.get("transformer_", state["transformer"])), inner)
    return None


def _space(space: dict[str, Any]) -> Any:
    return _record("gaussian space", model=space["model"], length_norm=space["length_norm"])


def _gaussian(state: dict[str, Any], columns: Columns) -> Any:
    scorer = None
    if trained := state.get("_trained"):
        origin = {key: trained[key] for key in ("estimate", "shrinkage", "rank", "n_iter")}
        scorer = _record(
            "gaussian",
            space=_space(trained["space"]),
            marginal=trained["marginal"],
            origin=_record("origin", **origin),
            columns=columns,
            calibration=trained["space"]["calibration"],
        )
    chunks = state.get("_chunks")
    return _record("stream", **chunks, columns=columns, result=scorer) if chunks else scorer


def _with_calibration(quadratic: dict[str, Any], calibration: Calibration | None) -> dict[str, Any]:
    """The same scores from the coefficients alone, so that stored vectors serve as they are."""
    if calibration is None:
        return quadratic
    scale, offset = float(calibration.scales[0, 0]), float(calibration.offsets[0, 0])
    scaled = {key: scale * quadratic[key] for key in ("cross", "own", "linear")}
    return {**quadratic, **scaled, "constant": scale * quadratic["constant"] + offset}


def _unfrozen(saved: Any) -> Any:
    return _unfrozen(saved.estimator) if isinstance(saved, Frozen) else saved


def _scorer(saved: Saved | Frozen) -> Any:
    fit = _unfrozen(saved).fit
    return fit if fit is None or isinstance(fit, Scorer) else fit.without_rows()


def _preprocessed(transformer: Saved, inner: Scorer) -> Scorer | None:
    columns = _columns(transformer.name.removeprefix("kaldi."), transformer.attributes)
    transform: Any
    if transformer.name == "kaldi.VectorTransformer":
        transform = VectorTransform.checked(**transformer.parameters, columns=columns)
    elif gaussian := _scorer(transformer):
        count = len(gaussian.space.model.psi[: gaussian.origin.rank])
        transform = FisherFeatures(gaussian.space, count, columns)
    else:
        return None
    own = replace(columns, owner="Preprocessed")
    return PreprocessedScorer(transform, inner, transformer.output, columns=own)


def _gallery(state: dict[str, Any]) -> State:
    scorer, items = _scorer(state["measure"]), Items(state["columns"], state["sizes"])
    if len(items):
        items = Items(_uncalibrated(scorer, items), items.sizes)
    owners, labels = state["owners"], state["labels"]
    index = Index(
        scorer,
        {"float32": FLOAT32, "float64": FLOAT64}[state["dtype"]],
        Store(items),
        None if owners is None else Store(Items({"owner": owners})),
        0 if owners is None else int(owners.max(initial=-1)) + 1,
    )
    table = None if labels is None else Store(Items({"label": labels}))
    known = EntryLabels(table, int(state["issued"]), bool(state["named"]))
    return State(_without_rows(state["measure"]), index, known)


def _without_rows(value: Any) -> Any:
    """A gallery's measure could hold the rows of a partial fit, which no gallery should."""
    if isinstance(value, Frozen):
        return Frozen(_without_rows(value.estimator))
    if type(value) in (list, tuple):
        return type(value)(map(_without_rows, value))
    if not isinstance(value, Saved):
        return value
    parameters, attributes = (
        {key: _without_rows(own) for key, own in named.items()}
        for named in (value.parameters, value.attributes)
    )
    return replace(value, parameters=parameters, attributes=attributes, fit=_scorer(value))


def _uncalibrated(scorer: Scorer, items: Items) -> dict[str, Any]:
    """Take the calibration out of each entry's three numbers. Vectors and codes stay in place."""
    if isinstance(scorer, CohortScorer | PreprocessedScorer):
        return _uncalibrated(scorer.inner, items)
    columns, calibration = dict(items.columns), scorer.calibration
    is_lone = isinstance(scorer, MixtureScorer) and len(scorer.active) == 1
    if calibration is None or not (is_lone or isinstance(scorer, GaussianScorer | BernoulliScorer)):
        return columns
    sizes, groups = items.size_groups()
    scale, offset = (own[0 if groups is None else groups] for own in calibration.affine(1, sizes))
    gain = scale
    if not isinstance(scorer, BernoulliScorer):  # There the queries took no share of the map.
        gain, offset = scale / np.sqrt(calibration.scales[0, 0]), offset / 2
    prefix = "0/" if is_lone else ""
    columns[f"{prefix}bias"] = (columns[f"{prefix}bias"] - offset) / scale
    for name in (f"{prefix}length", f"{prefix}step"):
        columns[name] = (columns[name] / gain).astype(FLOAT32)
    return columns
