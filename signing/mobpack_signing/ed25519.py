"""What is asked of an Ed25519 key and signature, beyond the platform's own check."""

from binascii import b2a_base64
from collections.abc import Awaitable, Callable
from hashlib import sha256

# (public key, signature, message) -> whether the signature holds
SignatureCheck = Callable[[bytes, bytes, bytes], Awaitable[bool]]

_FIELD = 2**255 - 19
_GROUP_ORDER = 2**252 + 27742317777372353535851937790883648493
_ORDER_8_Y = 2707385501144840649318225287225658788936804267575313519463743609750303402022
_SMALL_ORDER_Y = {0, 1, _FIELD - 1, _ORDER_8_Y, _FIELD - _ORDER_8_Y}


def is_strong_point(point: bytes) -> bool:
    """False for a second spelling of a point, and for the points that anyone can sign for."""
    y = int.from_bytes(point, "little") & (2**255 - 1)
    return len(point) == 32 and y < _FIELD and y not in _SMALL_ORDER_Y


async def holds(check: SignatureCheck, public_key: bytes, signature: bytes, message: bytes) -> bool:
    """Libraries differ on the edge cases, so those are refused here for every platform."""
    return (
        len(signature) == 64
        and is_strong_point(public_key)
        and is_strong_point(signature[:32])
        and int.from_bytes(signature[32:], "little") < _GROUP_ORDER
        and await check(public_key, signature, message)
    )


def fingerprint(public_key: str) -> str:
    """What `ssh-keygen -l` prints for the same key, given in hex."""
    blob = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes.fromhex(public_key)
    return "SHA256:" + b2a_base64(sha256(blob).digest()).decode().rstrip("=\n")
