"""Importing aiohttp without the certificates that it reads twice, for two fifths of its time.

They fill its default contexts, which mobpack never uses: each client here brings `tls_context`.
Another program in the process may use them, so only the command leaves them empty. An empty one
trusts nobody.
"""

import sys

_is_only_user = False


def note_only_user() -> None:
    """Say that nothing but mobpack runs in this process."""
    global _is_only_user
    _is_only_user = True


def import_aiohttp() -> None:
    if not _is_only_user or "aiohttp" in sys.modules:
        return
    import ssl

    context = ssl.SSLContext
    read_system_store = context.load_default_certs
    context.load_default_certs = context.set_default_verify_paths = _read_nothing  # type: ignore[method-assign]
    try:
        import aiohttp  # noqa: F401
    finally:
        context.load_default_certs = read_system_store  # type: ignore[method-assign]
        del context.set_default_verify_paths  # which uncovers the inherited one


def _read_nothing(*arguments: object, **options: object) -> None:
    pass
