"""Are these two things the same class? Learnt, calibrated distances with fast exact search."""

from importlib.metadata import version as _version

from cdm import distributed, kaldi, metrics, plot
from cdm._base.evidence import EvidenceMeasure
from cdm._batches.classifier import BatchClassifier
from cdm._clustering.estimator import Clustering
from cdm._engine.config import DISTRIBUTION as _DISTRIBUTION
from cdm._engine.config import show_config
from cdm._evaluation.report import Report, evaluate
from cdm._gallery.gallery import Gallery
from cdm._gallery.results import AboveResult, Identification, SearchResult
from cdm._measures.compose.cohort.estimator import CohortNormalized
from cdm._measures.compose.family.estimator import FamilyCDM
from cdm._measures.compose.preprocessed.estimator import Preprocessed
from cdm._measures.compression.estimator import CompressionCDM
from cdm._measures.conjugate.bernoulli.estimator import BernoulliCDM
from cdm._measures.conjugate.multinomial.estimator import MultinomialCDM
from cdm._measures.conjugate.normal_gamma.estimator import NormalGammaCDM
from cdm._measures.gaussian.estimator import GaussianCDM
from cdm._measures.mixture.estimator import MixtureCDM
from cdm._measures.pairs.estimator import PairCDM
from cdm._measures.tables.feature.estimator import FeatureCDM
from cdm._measures.tables.local.estimator import LocalCDM
from cdm._measures.tasks.canonical_distance import canonical_distance
from cdm._measures.tasks.known.estimator import TaskCDM
from cdm._measures.tasks.posterior.estimator import PosteriorCDM
from cdm._neighbors.estimators import NeighborsClassifier, NeighborsTransformer
from cdm._reconstruction.classifier import ReconstructionClassifier, reconstruct_posteriors
from cdm._storage import load, save

__version__ = _version(_DISTRIBUTION)

__all__ = [
    "AboveResult",
    "BatchClassifier",
    "BernoulliCDM",
    "Clustering",
    "CohortNormalized",
    "CompressionCDM",
    "EvidenceMeasure",
    "FamilyCDM",
    "FeatureCDM",
    "Gallery",
    "GaussianCDM",
    "Identification",
    "LocalCDM",
    "MixtureCDM",
    "MultinomialCDM",
    "NeighborsClassifier",
    "NeighborsTransformer",
    "NormalGammaCDM",
    "PairCDM",
    "PosteriorCDM",
    "Preprocessed",
    "ReconstructionClassifier",
    "Report",
    "SearchResult",
    "TaskCDM",
    "canonical_distance",
    "distributed",
    "evaluate",
    "kaldi",
    "load",
    "metrics",
    "plot",
    "reconstruct_posteriors",
    "save",
    "show_config",
]
