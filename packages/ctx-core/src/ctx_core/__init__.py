"""Learn a visual concept from a few images. Names load on first use (see the stub), so importing this is instant."""

import lazy_loader

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
