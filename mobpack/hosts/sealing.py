"""Keys and sealed frames. The broker and its other clients can neither read nor forge one."""

import os
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

KEY_BYTES = 32
_NONCE_BYTES = 12

Direction = Literal["to-host", "to-controller", "bind", "bound"]


def public_key(private: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(private).public_key().public_bytes_raw()


def derive(secret: bytes, purpose: str, salt: bytes = b"") -> bytes:
    return HKDF(SHA256(), KEY_BYTES, salt, f"mobpack hosts 1 {purpose}".encode()).derive(secret)


def binding_key(private: bytes, other_public: bytes, token: bytes) -> bytes:
    """Needs one side's private key, so a descriptor that leaks after use gives nothing.

    Raises ValueError for a bad key.
    """
    other = X25519PublicKey.from_public_bytes(other_public)
    return derive(X25519PrivateKey.from_private_bytes(private).exchange(other), "binding", token)


class Seal:
    """One direction of one conversation. Each has its own key, so no frame fits another."""

    def __init__(self, key: bytes, direction: Direction, caller: str) -> None:
        self._cipher = ChaCha20Poly1305(derive(key, f"{direction} {caller}"))

    def close(self, plain: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, None)

    def open(self, sealed: bytes) -> bytes | None:
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            return None
