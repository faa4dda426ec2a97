"""The evidence ratio from code lengths (Minka, eq. 13, after El-Yaniv, Fine and Tishby)."""

from typing import Literal, Self

from sklearn.utils import Tags

from cdm._base.evidence import EvidenceMeasure
from cdm._measures.compression.scorer import COMPRESSORS, CompressionScorer, Compressor
from cdm._util.columns import Columns
from cdm._util.types import Labels, Rows


class CompressionCDM(EvidenceMeasure):
    """Compare strings or bytes by how much shorter they compress together than apart.

    A code length is minus a log probability, so a compressor is a prior over sources. With
    lengths C in bits, less that of an empty input, the similarity is ``log(2) * (C(x) + C(y) -
    (C(xy) + C(yx)) / 2)``. A set is its rows joined in sorted order, averaged with the reverse
    order. No fit is needed. Real compressors are far from ideal codes, so the scores rank well
    but are not calibrated: use `recalibrate` before `p_same` or `Gallery.identify`.

    Wherever a method takes rows, pass a sequence of ``str`` (compressed as UTF-8) or ``bytes``.

    Parameters
    ----------
    compressor : "zlib", "bz2", "lzma" or callable
        A callable takes bytes, and returns the compressed bytes or a code length in bits. It is
        called from several threads at once. zlib sees only 32 kB back and bz2 900 kB; a longer
        item gives a warning.

    Examples
    --------
    >>> known = ["the cat sat on the mat by the door", "SELECT name FROM users WHERE id = 7"]
    >>> gallery = cdm.Gallery(cdm.CompressionCDM(), known, ["prose", "sql"])
    >>> gallery.search(["SELECT id FROM orders WHERE total = 0"], k=1).label.tolist()
    [['sql']]
    """

    def __init__(self, compressor: Literal["zlib", "bz2", "lzma"] | Compressor = "zlib") -> None:
        self.compressor = compressor

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.target_tags.required = tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags

    def fit(self, X: Rows, y: Labels = None) -> Self:
        """Check the compressor and the rows. Nothing is learnt, and any calibration is dropped."""
        self._fitted_record().check(X, "X")
        self._calibration = None
        return self

    def log_evidence(self, D: Rows) -> float:
        """Minus the code length, in nats, of the strings ``D`` joined together."""
        scorer = self._fitted_record()
        return float(scorer.evidence([tuple(scorer.check(D, "D"))])[0])

    def _fitted_record(self) -> CompressionScorer:
        given = self.compressor
        if not (callable(given) or (isinstance(given, str) and given in COMPRESSORS)):
            raise ValueError(
                f"compressor must be 'zlib', 'bz2', 'lzma' or a callable, not {given!r}."
            )
        columns = Columns(type(self).__name__)
        return CompressionScorer(given, columns=columns, calibration=self._calibration)
