"""Meerkat's `signature.toml`: plain Ed25519 over the digest. Its id and time are not signed."""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from mobpack_signing.ed25519 import SignatureCheck, holds
from mobpack_signing.envelope import Signer
from mobpack_signing.errors import RefusedError
from mobpack_signing.trust import Claim, Hex32, Moment
from mobpack_signing.untrusted_toml import load_toml


class _SignatureFile(Struct):
    signer_id: Annotated[str, Meta(pattern=r"\S")]
    public_key: Annotated[str, Meta(pattern=r"\A[0-9a-fA-F]{64}\Z")]
    digest: Hex32
    signature: Annotated[str, Meta(pattern=r"\A[0-9a-fA-F]{128}\Z")]
    timestamp: Moment


def signature_file(digest: str, key: Signer, signer: str, signed_at: datetime) -> bytes:
    return msgspec.toml.encode(
        {
            "signer_id": signer,
            "public_key": key.public_key,
            "digest": digest,
            "signature": key.sign(bytes.fromhex(digest)).hex(),
            "timestamp": f"{signed_at:%Y-%m-%dT%H:%M:%SZ}",
        }
    )


async def check_signature_file(content: bytes, digest: str, check: SignatureCheck) -> Claim:
    """Raises RefusedError if the file is malformed."""
    try:
        said = msgspec.convert(load_toml(content), _SignatureFile)
    except ValueError as error:
        raise RefusedError(
            f"signature.toml is malformed ({error}). Get a fresh copy from its publisher.",
            code="bad_signature",
        ) from None
    valid = said.digest == digest and await holds(
        check, bytes.fromhex(said.public_key), bytes.fromhex(said.signature), bytes.fromhex(digest)
    )
    return Claim(said.public_key.lower(), valid, said.signer_id)
