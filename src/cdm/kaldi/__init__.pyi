# The public names. `lazy_exports` reads this list too.
from cdm.kaldi._measures import read_plda as read_plda
from cdm.kaldi._measures import read_pyannote as read_pyannote
from cdm.kaldi._measures import write_plda as write_plda
from cdm.kaldi._measures import write_pyannote as write_pyannote
from cdm.kaldi._scores import Scores as Scores
from cdm.kaldi._scores import read_scores as read_scores
from cdm.kaldi._scores import write_scores as write_scores
from cdm.kaldi._speakers import read_num_utts as read_num_utts
from cdm.kaldi._speakers import read_spk2utt as read_spk2utt
from cdm.kaldi._speakers import read_utt2spk as read_utt2spk
from cdm.kaldi._transformer import VectorTransformer as VectorTransformer
from cdm.kaldi._transformer import read_transform as read_transform
from cdm.kaldi._trials import Trials as Trials
from cdm.kaldi._trials import read_trials as read_trials
from cdm.kaldi._vectors import read_vectors as read_vectors
from cdm.kaldi._vectors import write_vectors as write_vectors
