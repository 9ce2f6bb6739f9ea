"""Trust decisions. No I/O: the policy, the checked signatures and the time are passed in."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from mobpack_signing.ed25519 import fingerprint
from mobpack_signing.errors import RefusedError

Hex32 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Moment = Annotated[datetime, Meta(tz=True)]
Status = Literal[
    "trusted", "unknown", "revoked", "expired", "too_old", "wrong_pack", "wrong_key", "invalid"
]


class TrustError(RefusedError):
    """The pack's signatures do not satisfy the reader's policy."""

    code = "untrusted"


class TrustedKey(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    public_key: Hex32
    packs: tuple[str, ...] = ()  # shell-style patterns of pack names; none means every pack
    signed_after: Moment | None = None  # older signatures do not count, which stops a rollback


class TrustPolicy(Struct, frozen=True, forbid_unknown_fields=True):
    keys: tuple[TrustedKey, ...] = ()
    revoked: tuple[Hex32, ...] = ()
    policy: Literal["strict", "permissive"] = "strict"
    threshold: Annotated[int, Meta(ge=1)] = 1


class Claim(Struct, frozen=True):
    """One signature after its cryptographic check, and what it says of itself."""

    public_key: str
    valid: bool  # it holds, and it is about this very pack
    signer: str = ""
    signed_at: datetime | None = None  # None for Meerkat's, whose time is not signed
    expires: datetime | None = None
    revision: str | None = None


class Signature(Struct, frozen=True):
    """One signature as the reader's trust store sees it."""

    name: str  # from the trust store; empty for a key that is not in it
    fingerprint: str
    status: Status
    claimed_name: str
    signed_at: datetime | None
    expires: datetime | None
    revision: str | None = None  # the git commit of the source, as the signer states it


def assess(
    claims: Sequence[Claim], trust: TrustPolicy, pack_name: str | None, now: float
) -> list[Signature]:
    """Give each signature its status. With no `pack_name`, limits to names are not applied."""
    known = {key.public_key: key for key in trust.keys}

    def status(claim: Claim, key: TrustedKey | None) -> Status:
        if not claim.valid:
            return "invalid"
        if claim.public_key in trust.revoked:
            return "revoked"
        if key is None:
            # Meerkat looks keys up by id and refuses a known id with another key.
            named = claim.signed_at is None and any(k.name == claim.signer for k in trust.keys)
            return "wrong_key" if named else "unknown"
        if claim.expires and claim.expires.timestamp() <= now:
            return "expired"
        if key.signed_after and not (claim.signed_at and claim.signed_at >= key.signed_after):
            return "too_old"
        if key.packs and pack_name is not None and not _matches(pack_name, key.packs):
            return "wrong_pack"
        return "trusted"

    signatures = []
    for claim in claims:
        key = known.get(claim.public_key)
        signatures.append(
            Signature(
                name=key.name if key else "",
                fingerprint=fingerprint(claim.public_key),
                status=status(claim, key),
                claimed_name=claim.signer,
                signed_at=claim.signed_at,
                expires=claim.expires,
                revision=claim.revision,
            )
        )
    return signatures


def _matches(name: str, patterns: Sequence[str]) -> bool:
    from fnmatch import fnmatchcase

    return any(fnmatchcase(name, pattern) for pattern in patterns)


def trusted_signers(signatures: Sequence[Signature]) -> list[Signature]:
    """One for each distinct key, however often that key signed."""
    return list({s.fingerprint: s for s in signatures if s.status == "trusted"}.values())


def decide(signatures: Sequence[Signature], trust: TrustPolicy) -> list[str]:
    """Accept the pack and return warnings, or raise TrustError."""
    faults = sorted(
        (signature for signature in signatures if signature.status != "trusted"),
        key=lambda signature: list(_FAULTS).index(signature.status),
    )
    worst = faults[0].status if faults else None
    count = len(trusted_signers(signatures))
    if count >= max(trust.threshold, 1) and worst != "invalid":
        return [describe_fault(fault) for fault in faults if fault.status != "unknown"]

    problems = [describe_fault(fault) for fault in faults]
    if worst in ("invalid", "revoked", "wrong_key"):
        raise TrustError(problems[0], code=_FAULTS[worst].code)
    if count:
        problems.insert(0, f"{trust.threshold} trusted keys must sign the pack, and {count} did")
        code = "threshold_not_met"
    elif worst:
        code = _FAULTS[worst].code
    else:
        problems = ["the pack is not signed"]
        code = "unsigned"
    if trust.policy == "permissive":
        return problems
    raise TrustError("; ".join(problems), code=code)


def describe_fault(signature: Signature) -> str:
    who = signature.fingerprint
    return _FAULTS[signature.status].problem.format(
        who=f"{signature.name} ({who})" if signature.name else who,
        claimed=signature.claimed_name,
        expires=signature.expires,
    )


class _Fault(Struct):
    code: str
    problem: str


# The gravest comes first.
_FAULTS: dict[Status, _Fault] = {
    "invalid": _Fault(
        code="bad_signature",
        problem="the pack was altered after signing: the signature of {who} does not match it. "
        "Get a fresh copy from its publisher.",
    ),
    "revoked": _Fault(
        code="revoked",
        problem="the pack is signed by a revoked key, {who}. "
        "No option overrides a revocation: get a copy signed with another key.",
    ),
    "wrong_key": _Fault(
        code="wrong_key",
        problem="the signature names {claimed!r}, but {who} is not the key that you trust "
        "under that name",
    ),
    "expired": _Fault(
        code="expired",
        problem="the signature of {who} expired at {expires}",
    ),
    "too_old": _Fault(
        code="too_old",
        problem="the signature of {who} is not dated after the time from which that key is trusted",
    ),
    "wrong_pack": _Fault(
        code="wrong_pack",
        problem="{who} is trusted only for packs of other names",
    ),
    "unknown": _Fault(
        code="unknown_signer",
        problem="the pack is signed by an unknown key, {who}, which calls itself {claimed!r}",
    ),
}
