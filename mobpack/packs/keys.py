"""Keys in files and in the environment."""

import codecs
import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from mobpack_runtime.limits.packs import MAX_KEY_FILE_BYTES
from mobpack_signing.ed25519 import fingerprint
from mobpack_signing.errors import InputError

if TYPE_CHECKING:
    from mobpack_signing.keys import PrivateKey

# A file, or `env:NAME` for the variable that holds the key's text.
KeyReference = str | os.PathLike[str]
# The passphrase, or a function that asks for it.
Passphrase = str | Callable[[], str] | None

PASSPHRASE_VARIABLE = "MOBPACK_KEY_PASSPHRASE"
_HEX_KEY = re.compile(rb"(?:\xef\xbb\xbf)?\s*[0-9a-fA-F]{64}\s*")


class NewKey(Struct, frozen=True):
    private_file: str
    public_file: str
    fingerprint: str
    public_key: str  # in hex, as Meerkat's trusted-signers.toml takes it


def key_name(reference: KeyReference) -> str:
    """`ana` for `keys/ana.key.pub`."""
    name = Path(os.fspath(reference).removeprefix("env:")).name
    return Path(name.removesuffix(".pub")).stem or name


def key_path(reference: KeyReference) -> Path:
    """`Path.expanduser` would raise for `~name` where there is no such user."""
    return Path(os.path.expanduser(reference))  # noqa: PTH111


def without_utf16(data: bytes) -> bytes:
    """Windows PowerShell's `>` saves text as UTF-16."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace").encode()
    return data


def check_is_not_key_text(reference: KeyReference) -> None:
    """Errors quote a reference, and a key must not end up in a log. Raises InputError."""
    text = os.fspath(reference).removeprefix("env:")
    if "PRIVATE KEY" in text or (_HEX_KEY.fullmatch(os.fsencode(text)) and not Path(text).exists()):
        raise InputError("that is a key's text. Give a file, or `env:NAME`.", code="bad_key")


def read_key(reference: KeyReference) -> bytes:
    """Raises InputError."""
    check_is_not_key_text(reference)
    text = os.fspath(reference)
    if text.startswith("env:"):
        if not (value := os.environ.get(text[4:])):
            raise InputError(f"the variable {text[4:]} is empty or not set.", code="bad_key")
        return os.fsencode(value.replace("\\n", "\n"))  # some CI systems keep only one line
    try:
        with key_path(text).open("rb") as file:
            return without_utf16(file.read(MAX_KEY_FILE_BYTES))
    except OSError as error:
        raise InputError(f"cannot read the key {text}: {error.strerror}.", code="bad_key") from None


def load_private_key(reference: KeyReference, passphrase: Passphrase = None) -> "PrivateKey":
    """Raises InputError."""
    from mobpack_signing.keys import BadKeyError, parse_private_key

    def get_passphrase() -> str:
        given = passphrase if isinstance(passphrase, str) else os.environ.get(PASSPHRASE_VARIABLE)
        if not given and callable(passphrase):
            given = passphrase()
        if not given:
            raise BadKeyError(f"it needs a passphrase. Set {PASSPHRASE_VARIABLE}")
        return given

    try:
        return parse_private_key(read_key(reference), get_passphrase)
    except BadKeyError as error:
        raise BadKeyError(
            f"cannot sign with {reference}: {error}.", code=error.code, **error.facts
        ) from None


def load_public_key(reference: KeyReference) -> str:
    """The key in hex. Raises InputError."""
    from mobpack_signing.keys import BadKeyError, parse_public_key

    data = read_key(reference)
    try:
        # Taking a seed for a public key would copy the secret into the store and into sites.
        if _HEX_KEY.fullmatch(data) and "pub" not in Path(reference).name.lower():
            raise BadKeyError(
                "hex could be a public key or Meerkat's private seed. If it is public, put `pub` "
                "in its name",
                case="maybe_a_seed",
                path=str(reference),
            )
        return parse_public_key(data)
    except BadKeyError as error:
        raise BadKeyError(
            f"cannot use {reference}: {error}.", code=error.code, **error.facts
        ) from None


def keygen(
    output: str | os.PathLike[str],
    *,
    passphrase: str | None = None,
    from_key: KeyReference | None = None,
    from_passphrase: Passphrase = None,
) -> NewKey:
    """Write a private key that only its owner can read, and its public key beside it.

    `from_key` converts an existing key in place of making one. Raises InputError if either file
    exists.
    """
    from mobpack_signing.keys import PrivateKey

    key = load_private_key(from_key, from_passphrase) if from_key else PrivateKey()
    private = key_path(output)
    public = Path(f"{private}.pub")
    for path in (private, public):
        if os.path.lexists(path):
            raise InputError(
                f"{path} exists, and a key is never overwritten. Choose another name.",
                code="exists",
            )
    private.parent.mkdir(parents=True, exist_ok=True)
    # Half a pair is of no use, and would be in the way of the next try.
    with ExitStack() as undo:
        _create(private, key.private_pem(passphrase), 0o600, undo)
        _create(public, key.public_pem(), 0o644, undo)
        undo.pop_all()
    return NewKey(str(private), str(public), fingerprint(key.public_key), key.public_key)


def _create(path: Path, data: bytes, mode: int, undo: ExitStack) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        undo.callback(path.unlink)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
