"""A signature: a DSSE envelope around an in-toto statement."""

from datetime import datetime
from typing import Annotated, Literal, Protocol

import msgspec
from msgspec import Meta, Struct, field

from mobpack_signing.ed25519 import SignatureCheck, holds
from mobpack_signing.errors import RefusedError
from mobpack_signing.trust import Claim, Hex32, Moment

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE: Literal["https://in-toto.io/Statement/v1"] = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:mobpack:signature:v1"
DIRTY = "-dirty"  # ends the revision of a source that differs from its commit

Revision = Annotated[str, Meta(pattern=rf"\A([0-9a-f]{{40}}|[0-9a-f]{{64}})({DIRTY})?\Z")]


class Signer(Protocol):
    @property
    def public_key(self) -> str: ...

    def sign(self, message: bytes) -> bytes: ...


class Subject(Struct, frozen=True):
    """What a signature vouches for."""

    name: str
    version: str
    digest: str
    index_sha256: str


class _Resource(Struct):
    name: str
    digest: dict[str, str]


class _Predicate(Struct, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    name: str
    version: str
    algorithm: Literal["ed25519"]
    signer: str
    signed_at: Moment
    expires: Moment | None = None
    revision: Revision | None = None


class _Statement(Struct, rename="camel", kw_only=True):
    type: Literal["https://in-toto.io/Statement/v1"] = field(name="_type")
    subject: list[_Resource]
    predicate_type: str
    predicate: msgspec.Raw


class _Signature(Struct):
    keyid: Hex32  # the public key itself, so that a stranger's signature can be checked too
    sig: bytes


class Envelope(Struct, rename="camel"):
    payload_type: str
    payload: bytes
    signatures: Annotated[list[_Signature], Meta(min_length=1, max_length=1)]

    @property
    def public_key(self) -> str:
        return self.signatures[0].keyid


def _signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def _resources(subject: Subject) -> list[_Resource]:
    return [
        _Resource(subject.name, {"mobpack": subject.digest}),
        _Resource(".mobpack/index.json", {"sha256": subject.index_sha256}),
    ]


def seal(
    subject: Subject,
    key: Signer,
    signer: str,
    signed_at: datetime,
    expires: datetime | None = None,
    revision: str | None = None,
) -> Envelope:
    predicate = _Predicate(
        name=subject.name,
        version=subject.version,
        algorithm="ed25519",
        signer=signer,
        signed_at=signed_at,
        expires=expires,
        revision=revision,
    )
    payload = msgspec.json.encode(
        _Statement(
            type=STATEMENT_TYPE,
            subject=_resources(subject),
            predicate_type=PREDICATE_TYPE,
            predicate=msgspec.Raw(msgspec.json.encode(predicate)),
        )
    )
    signature = _Signature(key.public_key, key.sign(_signed_bytes(PAYLOAD_TYPE, payload)))
    return Envelope(PAYLOAD_TYPE, payload, [signature])


def encode_envelopes(envelopes: list[Envelope]) -> bytes:
    return msgspec.json.Encoder().encode_lines(envelopes)


def decode_envelopes(lines: bytes) -> list[Envelope]:
    """Raises RefusedError."""
    try:
        return msgspec.json.Decoder(Envelope).decode_lines(lines)
    except (ValueError, RecursionError) as error:
        raise _malformed(error) from None


async def check_envelope(envelope: Envelope, subject: Subject, check: SignatureCheck) -> Claim:
    """The statement is parsed only once its signature holds. Raises RefusedError."""
    key = envelope.public_key
    message = _signed_bytes(envelope.payload_type, envelope.payload)
    if envelope.payload_type != PAYLOAD_TYPE or not await holds(
        check, bytes.fromhex(key), envelope.signatures[0].sig, message
    ):
        return Claim(key, valid=False)
    try:
        statement = msgspec.json.decode(envelope.payload, type=_Statement)
        if statement.predicate_type != PREDICATE_TYPE:
            raise RefusedError(
                f"the pack has a signature of the kind {statement.predicate_type[:80]!r}, "
                f"and this mobpack reads {PREDICATE_TYPE!r}. Upgrade mobpack.",
                code="newer_format",
            )
        said = msgspec.json.decode(statement.predicate, type=_Predicate)
    except (ValueError, RecursionError) as error:
        raise _malformed(error) from None
    same_name = (said.name, said.version) == (subject.name, subject.version)
    valid = same_name and statement.subject == _resources(subject)
    return Claim(
        public_key=key,
        valid=valid,
        signer=said.signer,
        signed_at=said.signed_at,
        expires=said.expires,
        revision=said.revision,
    )


def _malformed(error: Exception) -> RefusedError:
    return RefusedError(
        f"a signature in the pack is malformed ({error}). Get a fresh copy from its publisher.",
        code="bad_signature",
    )
