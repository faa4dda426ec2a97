"""Are these two things the same class? Learnt, calibrated distances with fast exact search."""

from importlib.metadata import version as _version

from cdm import distributed, kaldi, metrics, plot
from cdm._batches.classifier import BatchClassifier
from cdm._clustering.estimator import Clustering
from cdm._config import DISTRIBUTION as _DISTRIBUTION
from cdm._config import show_config
from cdm._evaluation import Report, evaluate
from cdm._gallery.gallery import Gallery
from cdm._gallery.results import AboveResult, Identification, SearchResult
from cdm._measures._bernoulli import BernoulliCDM
from cdm._measures._canonical import canonical_distance
from cdm._measures._cohort import CohortNormalized
from cdm._measures._compression import CompressionCDM
from cdm._measures._evidence import EvidenceMeasure
from cdm._measures._family import FamilyCDM
from cdm._measures._feature import FeatureCDM
from cdm._measures._gaussian import GaussianCDM
from cdm._measures._local import LocalCDM
from cdm._measures._mixture import MixtureCDM
from cdm._measures._multinomial import MultinomialCDM
from cdm._measures._normal_gamma import NormalGammaCDM
from cdm._measures._pair import PairCDM
from cdm._measures._posterior import PosteriorCDM
from cdm._measures._preprocessed import Preprocessed
from cdm._measures._task import TaskCDM
from cdm._neighbors import NeighborsClassifier, NeighborsTransformer
from cdm._reconstruction import ReconstructionClassifier, reconstruct_posteriors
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
