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
from cdm._neighbors import NeighborsClassifier, NeighborsTransformer
from cdm._reconstruction import ReconstructionClassifier, reconstruct_posteriors
from cdm._storage import load, save
from cdm.measures._bernoulli import BernoulliCDM
from cdm.measures._canonical import canonical_distance
from cdm.measures._cohort import CohortNormalized
from cdm.measures._compression import CompressionCDM
from cdm.measures._evidence import EvidenceMeasure
from cdm.measures._family import FamilyCDM
from cdm.measures._feature import FeatureCDM
from cdm.measures._gaussian import GaussianCDM
from cdm.measures._local import LocalCDM
from cdm.measures._mixture import MixtureCDM
from cdm.measures._multinomial import MultinomialCDM
from cdm.measures._normal_gamma import NormalGammaCDM
from cdm.measures._pair import PairCDM
from cdm.measures._posterior import PosteriorCDM
from cdm.measures._preprocessed import Preprocessed
from cdm.measures._task import TaskCDM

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
