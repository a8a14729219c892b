"""Differentiable logic rules and zero-shot learning. Names load on first use (see the stub), since most need torch."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
