"""Kaldi's files, without Kaldi: models, vectors, preprocessing, speaker tables, trials and scores.

Readers take the name of a file, not a Kaldi specifier, and tell binary from text by its content.
Text may have any line endings, tabs, blank lines or a byte-order mark. Nothing in a file is ever
run or unpickled. A writer that fails leaves the earlier file intact.
"""

from cdm.kaldi._measures import read_plda, read_pyannote, write_plda, write_pyannote
from cdm.kaldi._scores import Scores, read_scores, write_scores
from cdm.kaldi._speakers import read_num_utts, read_spk2utt, read_utt2spk
from cdm.kaldi._transformer import VectorTransformer, read_transform
from cdm.kaldi._trials import Trials, read_trials
from cdm.kaldi._vectors import read_vectors, write_vectors

__all__ = [
    "Scores",
    "Trials",
    "VectorTransformer",
    "read_num_utts",
    "read_plda",
    "read_pyannote",
    "read_scores",
    "read_spk2utt",
    "read_transform",
    "read_trials",
    "read_utt2spk",
    "read_vectors",
    "write_plda",
    "write_pyannote",
    "write_scores",
    "write_vectors",
]
