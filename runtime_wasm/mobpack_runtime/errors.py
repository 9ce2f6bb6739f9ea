"""Errors of the runtime. Each is a `MobpackError` with a `code`."""

from mobpack_signing.errors import InputError, MobpackError, RefusedError

__all__ = ["InputError", "MobError", "MobpackError", "ModelError", "RefusedError", "StoreError"]


class MobError(InputError):
    """An operation that the mob's present state does not allow."""

    code = "mob_error"


class ModelError(MobpackError):
    """A model call failed, after any retries."""

    code = "model_error"


class StoreError(MobpackError):
    """The store could not be read or written."""

    code = "store_error"
