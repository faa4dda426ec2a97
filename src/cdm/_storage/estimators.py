"""Estimators as records, and back. Until one is used as an estimator, it needs no scikit-learn."""

import copy
import sys
import threading
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, cast

from cdm._base.measure import Measure, is_frozen
from cdm._base.scorer import Scorer

_PLAIN = (bool, int, float, str)
# No user makes these, but AutoCDM's measure may be one or hold some.
_MADE_BY_AUTO = {
    "Blend": "auto.blend",
    "SelfTaught": "auto.self_taught",
    "GaussianOnFeatures": "network.estimator",
}


@dataclass(frozen=True)
class Saved:
    name: str
    """Of its class, as users write it after ``cdm.``."""
    parameters: dict[str, Any]
    attributes: dict[str, Any]
    fit: Any
    """Its scorer or other record, or None."""
    output: str | None = None
    """What ``set_output`` was given."""
    requests: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What ``set_fit_request`` and the like were given, by method."""


@dataclass(frozen=True)
class Frozen:
    estimator: Any


def saved_form(value: Any, resumable: bool) -> Saved | Frozen | None:
    """None unless it is one of the library's own estimators, or freezes something."""
    if is_frozen(value):
        return Frozen(value.estimator)
    kind = value.__class__
    name = f"kaldi.{kind.__name__}" if kind.__module__.startswith("cdm.kaldi") else kind.__name__
    if _public_class(name) is not kind:
        return None
    from cdm._base.estimator import output_setting  # slow to import

    parameters, routing = value.get_params(deep=False), value.get_metadata_routing()
    attributes = {
        key: own
        for key, own in vars(value).items()
        if not key.startswith("_") and key not in parameters
        if key.endswith("_") or isinstance(own, _PLAIN)
    }
    requests = {
        method: asked
        for method, own in vars(routing).items()
        if (asked := {k: v for k, v in getattr(own, "requests", {}).items() if v is not None})
    }
    fit = value._saved_record(resumable)
    return Saved(name, parameters, attributes, fit, output_setting(value), requests)


def _public_class(name: str) -> Any:
    """The estimator of this public name, or None."""
    base = import_module("cdm._base.estimator").Estimator
    if name in _MADE_BY_AUTO:
        return getattr(import_module(f"cdm._measures.{_MADE_BY_AUTO[name]}"), name)
    package, _, own = name.rpartition(".")
    if package not in ("", "kaldi") or own.startswith("_"):
        return None
    found = getattr(import_module("cdm.kaldi" if package else "cdm"), own, None)
    return found if isinstance(found, type) and issubclass(found, base) else None


def built(value: Any) -> Any:
    """With a real estimator for each saved one."""
    if type(value) in (list, tuple):
        return type(value)(map(built, value))
    if type(value) is dict:
        return {key: built(own) for key, own in value.items()}
    if type(value) is Frozen:
        return import_module("sklearn.frozen").FrozenEstimator(built(value.estimator))
    if type(value) is not Saved:
        return value
    if (kind := _public_class(value.name)) is None:
        raise ValueError(f"this release has no estimator {value.name[:40]!r}; a newer release may")
    estimator = kind(**{name: built(own) for name, own in value.parameters.items()})
    for name, own in value.attributes.items():
        if name.startswith("_") or hasattr(kind, name):
            raise ValueError(f"an attribute would replace a part of {value.name}")
        setattr(estimator, name, built(own))
    if value.fit is not None:
        estimator._use_record(value.fit)
    if value.output:
        estimator.set_output(transform=value.output)
    with import_module("sklearn").config_context(enable_metadata_routing=True):
        for method, asked in value.requests.items():
            if request := getattr(estimator, f"set_{method}_request", None):
                request(**asked)
    return estimator


def opened(saved: Saved) -> Any:
    """The estimator; or, for a measure while scikit-learn is not yet imported, one that waits."""
    if "sklearn.base" in sys.modules or not isinstance(saved.fit, Scorer):
        return built(copy.deepcopy(saved, {id(saved.fit): saved.fit}))
    return type(saved.name, (_Waiting,), {})(saved)


class _Waiting(Measure):
    """Scores as the saved measure does, and turns into it in place when anything else is asked.

    Importing scikit-learn takes far longer than a short job of loading and scoring.
    """

    _turning = threading.RLock()

    def __init__(self, saved: Saved) -> None:
        vars(self)["_saved"] = saved

    def _fitted_scorer(self) -> Scorer:
        saved = vars(self).get("_saved")  # Another thread may just have turned it.
        return cast(Scorer, saved.fit if saved else self._fitted_scorer())

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return opened(vars(self)["_saved"])

    def __getattribute__(self, name: str) -> Any:
        if name not in _SCORING:
            _turn(self)
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_turn(self), name, value)

    def __repr__(self) -> str:
        return repr(_turn(self))

    def __dir__(self) -> list[str]:
        return dir(_turn(self))


_SCORING = {"__dict__", "__deepcopy__", *vars(Measure)} - {"score", "__doc__", "__module__"}


def _turn(waiting: _Waiting) -> Any:
    import_module("sklearn.base")
    with _Waiting._turning:
        if issubclass(type(waiting), _Waiting):
            real = opened(vars(waiting)["_saved"])
            vars(waiting).update(vars(real))
            object.__setattr__(waiting, "__class__", type(real))
            del vars(waiting)["_saved"]
    return waiting
