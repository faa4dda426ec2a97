"""Scores from a user's classifier, trained on symmetric features of pairs."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.class_weight import compute_sample_weight

from cdm._base.scorer import Scorer
from cdm._engine.items import Items
from cdm._engine.scores import Scores, Tiled
from cdm._measures.gaussian.space import GaussianSpace
from cdm._measures.pairs.fitting import Generative
from cdm._measures.pairs.quadratic import MOST_LEARNT, Start
from cdm._measures.pairs.scorer import checked_features
from cdm._measures.pairs.training_pairs import MOST_PAIRS_A_KIND, Lesson
from cdm._util.columns import Columns
from cdm._util.types import Doubles, FloatType, Indices, Mask, Rows

_MOST_TRAINING_VALUES = 2**24
# Unless pairs are few, the commoner kind is thinned: classifiers learn a rare class poorly.
_MOST_IMBALANCE = 5
_FEW_PAIRS = 2000
_VALUES_A_TILE = 2**20
# BLAS rounds a pair by its place in a tile. On this grid identical pairs tie all the same.
_GRID = 2.0**-28


def check_classifier(classifier: Any) -> None:
    instance = hasattr(classifier, "__sklearn_tags__") and not isinstance(classifier, type)
    if not (instance and is_classifier(classifier)):
        raise TypeError(
            "classifier must be None or a scikit-learn classifier such as "
            f"HistGradientBoostingClassifier(), not {classifier!r}."
        )
    if not (hasattr(classifier, "predict_proba") or hasattr(classifier, "decision_function")):
        raise TypeError(
            "classifier gives only labels. Pass one with predict_proba or decision_function, "
            f"not {classifier!r}."
        )


class ClassifierScorer(Scorer):
    """A classifier's log odds on symmetric features of a pair, less those of its training set."""

    space: GaussianSpace
    classifier: Any
    start: Start
    units: Doubles
    """The deviation of each feature over the training pairs."""
    training_log_odds: float
    smoothing: float | None
    """Added to probabilities, which may be 0; None if `decision_function` gives the log odds."""

    @classmethod
    def fitted(
        cls,
        space: GaussianSpace,
        classifier: Any,
        generative: Generative,
        lesson: Lesson,
        columns: Columns,
    ) -> Self:
        rows, start = generative.features, generative.start
        most = min(MOST_PAIRS_A_KIND, _MOST_TRAINING_VALUES // (2 * _n_features(start)))
        matches = lesson.listed(generative.sample, most).same
        n_rare = int(min(matches.sum(), (~matches).sum()))
        most = min(most, max(_MOST_IMBALANCE * n_rare, _FEW_PAIRS))
        pairs = lesson.listed(generative.sample, most)
        order = np.random.default_rng(lesson.seed).permutation(len(pairs.same))
        parts = np.array_split(pairs.rows[order], 1 + len(order) * rows.shape[1] // _VALUES_A_TILE)
        features = np.vstack([_features(start, rows[p[:, 0]], rows[p[:, 1]]) for p in parts])
        same, units = pairs.same[order], features.std(axis=0)
        units[units == 0] = 1.0
        features /= units

        model = clone(classifier)
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, lesson.seed))
        if not hasattr(model, "predict_proba"):
            from sklearn.calibration import CalibratedClassifierCV  # slow to import

            model = CalibratedClassifierCV(model, ensemble=False)
        model.fit(features, same.astype(np.int64))
        smoothing = None if _decides_by_log_odds(model, features[:200]) else 1 / len(same)
        return cls(
            space, model, start, units, _training_log_odds(model, same), smoothing, columns=columns
        )

    @property
    def needs_calibration(self) -> bool:
        return False

    def encode(self, rows: Rows, dtype: FloatType) -> Items:
        return Items({"features": checked_features(self.space, rows)})

    def raw_scores(self, queries: Items, entries: Items, dtype: FloatType) -> Scores:
        first, second = queries["features"], entries["features"]

        def pairs(rows: Indices, columns: Indices) -> Doubles:
            features = _features(self.start, first[rows], second[columns]) / self.units
            if self.smoothing is None:
                log_odds = self.classifier.decision_function(features)
            else:
                log_odds = np.log(self.classifier.predict_proba(features) + self.smoothing)
                log_odds = log_odds[:, 1] - log_odds[:, 0]
            if not np.isfinite(log_odds).all():
                raise ValueError(
                    "classifier gave a score that is NaN or infinite. Check the rows for extreme "
                    "values, or use another classifier."
                )
            ratios = np.asarray(log_odds, np.float64) - self.training_log_odds
            return np.asarray(np.round(ratios / _GRID) * _GRID)

        area = max(_VALUES_A_TILE // max(len(self.units), first.shape[1]), 1)
        height = max(min(len(queries), int(area**0.5)), 1)
        return Tiled.from_pairs(
            (len(queries), len(entries)), dtype, pairs, (height, area // height)
        )


def _n_features(start: Start) -> int:
    return 4 * min(len(start.cross), MOST_LEARNT) + 1


def _features(start: Start, first: Doubles, second: Doubles) -> Doubles:
    """Exactly symmetric. The last, the Gaussian score, speaks for the directions left out."""
    products = first * second
    score = (start.cross * products + start.own * (first**2 + second**2)).sum(axis=1)
    first, second = first[:, :MOST_LEARNT], second[:, :MOST_LEARNT]
    gaps = np.abs(first - second)
    middles = (first + second) / 2
    return np.column_stack([gaps, gaps**2, products[:, :MOST_LEARNT], middles, score])


def _decides_by_log_odds(model: Any, features: Doubles) -> bool:
    """If so its decisions serve best, since they never saturate."""
    return hasattr(model, "decision_function") and np.allclose(
        expit(model.decision_function(features)), model.predict_proba(features)[:, 1], atol=1e-9
    )


def _training_log_odds(model: Any, same: Mask) -> float:
    """The odds of a match that the classifier was shown, counting the weights that it applies."""
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        return _training_log_odds(model[-1], same)
    class_weight = getattr(model, "class_weight", None)
    if isinstance(class_weight, str):
        return 0.0
    if getattr(model, "priors", None) is not None:
        return float(np.log(model.priors[1] / model.priors[0]))
    weights = compute_sample_weight(class_weight, same.astype(np.int64))
    return float(np.log(weights[same].sum() / weights[~same].sum()))
