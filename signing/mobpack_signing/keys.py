"""Keys to and from bytes. This is the one module here that needs `cryptography`."""

import re
from collections.abc import Callable

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from mobpack_signing.ed25519 import is_strong_point
from mobpack_signing.errors import InputError

_HEX_KEY = re.compile(rb"[0-9a-fA-F]{64}")
_KEY_START = re.compile(rb"-----BEGIN |^[ \t]*(?:ssh|ecdsa|sk)-", re.MULTILINE)
_NOT_ED25519 = "it is not an Ed25519 key"


class BadKeyError(InputError):
    code = "bad_key"


class PrivateKey:
    def __init__(self, key: Ed25519PrivateKey | None = None) -> None:
        """A new key, unless one is given."""
        self._key = key or Ed25519PrivateKey.generate()
        self.public_key = self._key.public_key().public_bytes_raw().hex()

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message)

    def private_pem(self, passphrase: str | None = None) -> bytes:
        """PKCS#8, or with a passphrase OpenSSH's PEM, whose bcrypt is far slower to guess at."""
        pem = serialization.Encoding.PEM
        formats = serialization.PrivateFormat
        if not passphrase:
            return self._key.private_bytes(pem, formats.PKCS8, serialization.NoEncryption())
        encryption = serialization.BestAvailableEncryption(passphrase.encode())
        return self._key.private_bytes(pem, formats.OpenSSH, encryption)

    def public_pem(self) -> bytes:
        return self._key.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )


def _tidy(data: bytes) -> bytes:
    return data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").strip()


def parse_private_key(data: bytes, passphrase: Callable[[], str]) -> PrivateKey:
    """PKCS#8 PEM, OpenSSH or Meerkat's hex seed. `passphrase` is called only if one is needed.

    Raises BadKeyError, whose message never quotes the key.
    """
    data = _tidy(data)
    if _HEX_KEY.fullmatch(data):
        return PrivateKey(Ed25519PrivateKey.from_private_bytes(bytes.fromhex(data.decode())))
    if b"PUBLIC KEY" in data or data.startswith(b"ssh-"):
        raise BadKeyError("it is a public key. Signing needs the private one, without `.pub`")
    is_openssh = b"BEGIN OPENSSH" in data
    load = serialization.load_ssh_private_key if is_openssh else serialization.load_pem_private_key
    problem = "it is not a private key in PEM, OpenSSH or hex form"
    try:
        try:
            key = load(data, None)
        except TypeError:  # how `cryptography` says that the key is encrypted
            problem = "the passphrase is wrong"
            key = load(data, passphrase().encode())
    except (ValueError, TypeError):
        raise BadKeyError(problem) from None
    except UnsupportedAlgorithm:
        raise BadKeyError(_NOT_ED25519, case="not_ed25519") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise BadKeyError(_NOT_ED25519, case="not_ed25519")
    return PrivateKey(key)


def parse_public_key(data: bytes) -> str:
    """PEM, an OpenSSH line or hex, returned as hex. Raises BadKeyError."""
    data = _tidy(data)
    if b"PRIVATE KEY" in data:
        raise BadKeyError("it is a private key. Give the public one, usually KEY.pub")
    # `cryptography` would read the first alone, and a revocation would miss the others.
    if (count := len(_KEY_START.findall(data))) > 1:
        raise BadKeyError(f"it holds {count} keys. Put each in a file of its own")
    if _HEX_KEY.fullmatch(data):
        point = bytes.fromhex(data.decode())
    else:
        is_pem = b"-----BEGIN" in data
        load = serialization.load_pem_public_key if is_pem else serialization.load_ssh_public_key
        try:
            key = load(data)
        except (ValueError, UnsupportedAlgorithm):
            raise BadKeyError("it is not a public key in PEM, OpenSSH or hex form") from None
        if not isinstance(key, Ed25519PublicKey):
            raise BadKeyError(_NOT_ED25519, case="not_ed25519")
        point = key.public_bytes_raw()
    if not is_strong_point(point):
        raise BadKeyError("it is a weak key, for which anyone could sign")
    return point.hex()


def signature_holds(public_key: bytes, signature: bytes, message: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signature, message)
    except InvalidSignature:
        return False
    return True
