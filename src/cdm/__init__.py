"""Are these two things the same class? Learnt, calibrated distances with fast exact search."""

import lazy_loader as _lazy_loader

__getattr__, __dir__, _names = _lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "__version__"]
