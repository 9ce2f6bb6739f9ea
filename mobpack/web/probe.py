"""A small signed pack and the calls that run it, to learn what a start and a run import.

It stands in for the user's pack, so that the Python of a site does not change with its pack.
"""

import tempfile
from pathlib import Path

from mobpack.packs.building import build
from mobpack.packs.keys import keygen, load_public_key
from mobpack.packs.starters import init
from mobpack.web.cache import Files
from mobpack.web.node import Call
from mobpack_runtime.browser.site_file import SiteFile
from mobpack_signing.trust import TrustedKey, TrustPolicy

PACK = "pack.mobpack"


def opening(site: SiteFile, pack_file: str) -> Call:
    """The call with which a page opens its pack."""
    return Call("site/open", {"site": site, "root": "", "own": True, "store": None}, pack=pack_file)


def rehearsal() -> tuple[Files, list[Call]]:
    with tempfile.TemporaryDirectory(prefix="mobpack-") as scratch:
        folder = Path(scratch)
        init(folder / "team")
        key = keygen(folder / "probe.key")
        build(folder / "team", folder / PACK, sign=key.private_file)
        trust = TrustPolicy((TrustedKey("probe", load_public_key(key.public_file)),))
        pack = (folder / PACK).read_bytes()
    site = SiteFile(
        runtime="", console="", pack="", from_folder=False, trust=trust, grants=[], endpoints=[]
    )
    return {PACK: pack}, [
        opening(site, PACK),
        Call("site/configure", {"providers": {"openai": {"apiKey": "unused"}}}),
        Call("run/start", {"prompt": "Hello", "model": "rehearsal", "subscribe": True}),
        Call("run/wait", take=["run_id"]),
        Call("stream/next", take=["stream_id"]),
        Call("mob/members", take=["mob_id"]),
        Call("run/list"),
    ]
