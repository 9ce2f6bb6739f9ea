"""One JSON-RPC method table, which every transport serves."""

from mobpack_runtime.rpc import methods as _registered  # noqa: F401
from mobpack_runtime.rpc.connection import Connection
from mobpack_runtime.rpc.table import METHODS

__all__ = ["METHODS", "Connection"]
