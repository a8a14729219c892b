"""One training loop, shared by every trainer. Names load on first use, so that settings need no torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
