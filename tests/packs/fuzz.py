"""What the readers of packs and signatures must do with any bytes."""

import gzip
import tempfile
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import zstandard

from mobpack.packs.building import build
from mobpack.packs.keys import keygen, load_private_key
from mobpack.platform.pack_reading import NativePlatform, complete
from mobpack_runtime.pack import tar
from mobpack_signing import envelope
from mobpack_signing.errors import RefusedError
from mobpack_signing.meerkat import check_signature_file
from mobpack_signing.trust import TrustedKey, TrustPolicy
from tests.packs import helpers

HEAD = (".mobpack/index.json", ".mobpack/signatures.jsonl")


class Sample:
    """A signed pack, and the rule that anything made from it must obey."""

    def __init__(self, container):
        with tempfile.TemporaryDirectory() as scratch:
            key, pack = Path(scratch, "key"), Path(scratch, "pack")
            self.trust = TrustPolicy(keys=(TrustedKey("ana", keygen(key).public_key),))
            self.key = load_private_key(key)
            files = {"assets/" + "long" * 30: "an asset", "hooks/start": "#!/bin/sh"}
            team = helpers.make_team(Path(scratch, "team"), files, form="meerkat")
            build(team, pack, sign=key, format=container)
            self.files = helpers.read_files(team)
            self.data = pack.read_bytes()
        self.archive = helpers.open_bytes(self.data).archive
        if container == "meerkat":
            self.parts = [gzip.decompress(self.data)]
        else:
            head, places = helpers.tar_files(self.data), self.archive.body.places
            frames = [self.data[low:high] for low, high in pairwise(places)]
            self.parts = [*(head[path] for path in HEAD), *map(zstandard.decompress, frames)]

    def recompressed(self, number, change):
        """Reaches the parsers that a damaged compressed stream would never get to."""
        parts = list(self.parts)
        parts[number % len(parts)] = change(parts[number % len(parts)])
        if len(parts) == 1:
            return gzip.compress(parts[0], 1)
        parts[:2] = map(tar.member, HEAD, parts[:2])
        return b"".join(map(zstandard.compress, parts))

    def check(self, data):
        """Whether it verifies. It may be refused, but whatever is read must be the original."""
        with suppress(RefusedError):
            complete(helpers.open_bytes(data).check_all())  # with no trust needed, too
        try:
            pack = helpers.open_bytes(data, self.trust)
            assert helpers.contents(pack) == self.files
            complete(pack.check_all())
        except RefusedError:
            return False
        if pack.format == "mobpack":
            extracted = helpers.tar_files(data)
            assert {p: c for p, c in extracted.items() if p not in HEAD} == self.files
        return True


def archive_target(container):
    sample = Sample(container)

    def run(data):
        if data and data[0] < len(sample.parts):
            sample.check(sample.recompressed(data[0], lambda part: data[1:]))
        else:
            sample.check(data)

    return run, [sample.data, *(bytes([n]) + part for n, part in enumerate(sample.parts))]


def envelope_target():
    sample = Sample("mobpack")
    subject, check = sample.archive.subject, NativePlatform().verify_signature
    [real] = sample.archive.envelopes

    def run(data):
        with suppress(RefusedError):
            for found in envelope.decode_envelopes(data):
                claim = complete(envelope.check_envelope(found, subject, check))
                assert not claim.valid or found.payload == real.payload
        with suppress(RefusedError):
            assert not complete(check_signature_file(data, subject.digest, check)).valid
        # Anyone can sign anything, so the statement's parser must cope too.
        [mine] = envelope.decode_envelopes(sample.parts[1])
        mine.payload = data
        mine.signatures[0].sig = sample.key.sign(envelope._signed_bytes(mine.payload_type, data))
        with suppress(RefusedError):
            complete(envelope.check_envelope(mine, subject, check))

    other = helpers.tar_files(Sample("meerkat").data)["signature.toml"]
    return run, [sample.parts[1], real.payload, other.replace(b'key = "', b'key = "0')]
