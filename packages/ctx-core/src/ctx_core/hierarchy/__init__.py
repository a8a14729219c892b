"""Groups of classes, and the tables that describe them."""

from ctx_core.hierarchy.groups import Hierarchy, read_hierarchy

__all__ = ["Hierarchy", "read_hierarchy"]
