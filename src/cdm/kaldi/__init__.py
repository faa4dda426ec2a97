"""Kaldi's files, without Kaldi: models, vectors, preprocessing, speaker tables, trials and scores.

Readers take the name of a file, not a Kaldi specifier, and tell binary from text by its content.
Text is UTF-8, or UTF-16 with a byte-order mark, with any line endings, tabs or blank lines. Nothing
in a file is ever run or unpickled. A writer that fails leaves the earlier file intact.
"""

import lazy_loader as _lazy_loader

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
