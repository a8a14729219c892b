"""Encoding each distinct image once, keeping the result, and finding near copies."""

from ctx_core.features.cache import CachedBackbone, Encoded
from ctx_core.features.copies.grouping import originals
from ctx_core.features.copies.thumbnails import Thumbnailer
from ctx_core.features.embed import with_features

__all__ = ["CachedBackbone", "Encoded", "Thumbnailer", "originals", "with_features"]
