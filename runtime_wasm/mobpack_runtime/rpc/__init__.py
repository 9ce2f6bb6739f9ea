"""One JSON-RPC method table, which every transport serves."""

from mobpack_runtime.rpc.connection import Connection

__all__ = ["Connection"]
