"""A private key, with what its signatures will say."""

from datetime import UTC, datetime

from mobpack.packs.keys import KeyReference, Passphrase, key_name, load_private_key
from mobpack_runtime.limits.packs import MAX_NAME_CHARS
from mobpack_signing.ed25519 import fingerprint
from mobpack_signing.envelope import Envelope, Subject, seal
from mobpack_signing.errors import InputError


class PackSigner:
    """Raises InputError. A time with no zone is local."""

    def __init__(
        self,
        key: KeyReference,
        name: str | None,
        expires: datetime | None,
        passphrase: Passphrase,
    ) -> None:
        self._key = load_private_key(key, passphrase)
        self.public_key = self._key.public_key
        self.fingerprint = fingerprint(self.public_key)
        self.name = key_name(key) if name is None else name
        if not (self.name.strip() and self.name.isprintable() and len(self.name) <= MAX_NAME_CHARS):
            raise InputError(
                f"a signer's name must have 1 to {MAX_NAME_CHARS} printable characters",
                case="bad_signer_name",
            )
        self.revision: str | None = None  # of the source, once it is known
        self._now = datetime.now(UTC).replace(microsecond=0)
        self.expires = expires.astimezone(UTC).replace(microsecond=0) if expires else None
        if self.expires and self.expires <= self._now:
            raise InputError(f"the expiry {self.expires} has passed", case="expiry_passed")

    def envelope(self, subject: Subject) -> Envelope:
        return seal(
            subject=subject,
            key=self._key,
            signer=self.name,
            signed_at=self._now,
            expires=self.expires,
            revision=self.revision,
        )

    def check_fits_meerkat(self) -> None:
        if self.expires:
            raise InputError(
                "a signature in Meerkat's format cannot expire",
                code="not_for_meerkat",
                case="meerkat_expiry",
            )

    def meerkat_file(self, digest: str) -> bytes:
        from mobpack_signing.meerkat import signature_file

        return signature_file(digest, self._key, self.name, self._now)
