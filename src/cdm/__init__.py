"""Are these two things the same class? Learnt, calibrated distances with fast exact search."""

from cdm._util.exports import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(__name__)
