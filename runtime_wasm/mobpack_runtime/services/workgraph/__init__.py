"""Work items that members and host programs share, and who attends to which."""

from mobpack_runtime.services.workgraph.graph import WorkGraph

__all__ = ["WorkGraph"]
