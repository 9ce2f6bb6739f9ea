"""From a pack to a static site."""

import os
import tempfile
from collections.abc import Callable, Collection
from contextlib import closing
from pathlib import Path
from typing import TypedDict, Unpack

import msgspec
from msgspec import Struct

from mobpack.packs.in_page import is_page
from mobpack.packs.keys import KeyReference
from mobpack.packs.opening import Reference, open_pack_now
from mobpack.packs.trust import keys_in, trust_policy
from mobpack.platform.pack_reading import complete
from mobpack.web import node, one_file, probe, sealing
from mobpack.web.cache import Files, cached, content_key, read_folder, using_cache
from mobpack.web.downloads import Downloads
from mobpack.web.folder import (
    SITE_FILE,
    Excerpt,
    PublicFile,
    check_output,
    compressing,
    hashed,
    publish,
)
from mobpack.web.offline import MANIFEST, SERVICE_WORKER, offline_files
from mobpack.web.outline import outline_of
from mobpack.web.pack_files import PackFiles, pack_files, whole_pack
from mobpack.web.page import LOOPBACK, origin_of, render_page, with_policy
from mobpack.web.runtime_files import RuntimeFiles, runtime_files
from mobpack_runtime.browser.features import as_in_a_page, granted_urls
from mobpack_runtime.browser.site_file import PIECED_SITE_FORMAT, Replay, SiteFile
from mobpack_runtime.engine.open_mobs import NotGrantedError
from mobpack_runtime.errors import InputError
from mobpack_runtime.pack import VerifiedPack
from mobpack_runtime.providers.catalog import PROVIDERS
from mobpack_runtime.team import Team, describe_team, load_team
from mobpack_signing.ed25519 import fingerprint
from mobpack_signing.trust import TrustPolicy

_COPY_BYTES = 4 << 20
_NOT_FETCHED = ("licenses.txt", "mobpack.d.ts", "mobpack.js", "mob-console.js")


class SiteOptions(TypedDict, total=False):
    trust: TrustPolicy | None  # what the pack must satisfy; default: the user's store and `keys`
    keys: Collection[KeyReference]  # public keys that the page trusts besides the pack's signers
    allow: Collection[str]
    endpoints: Collection[str]  # URLs that the page may call, beyond the usual ones
    template: Path | None  # a folder with an `index.html` for Jinja2, and perhaps `static/`
    replay: Path | None  # what `mobpack run --record` wrote
    pyodide: Path | None  # a folder to take Pyodide and the other downloads from
    model: str | None  # "local" or "local/...": weights for the page to run
    sealed: bool  # the page gives up the network before the team starts


class SiteReport(Struct):
    path: str
    name: str
    version: str
    digest: str
    files: list[PublicFile]
    first_visit: PublicFile  # the sum of what a first visit downloads, without the pack's assets
    pack_files: list[str]  # as public as the pack that holds them
    trusted: list[str]  # the names of the keys that the page trusts
    endpoints: list[str]
    model: str | None  # the name of the weights that the site holds
    sealed: bool
    warnings: list[str]


def build_site(
    pack: Reference,
    output: str | os.PathLike[str],
    *,
    progress: Callable[[str], None] = lambda _: None,
    **options: Unpack[SiteOptions],
) -> SiteReport:
    """Write a site that runs a pack or a source folder, having booted it once.

    An `output` that ends in `.html` gets the whole site as one file.

    Raises InputError, RefusedError or MobpackError, and then an earlier site is as it was.
    """
    output = Path(output)
    is_one_file = is_page(output)
    if is_one_file and options.get("model"):
        raise InputError("one file cannot hold a model's weights. Build a site in a folder")
    is_sealed = options.get("sealed", False)
    if is_one_file and is_sealed:
        raise InputError("one file cannot be sealed. Build a site in a folder")
    keys = options.get("keys", ())
    trust = options.get("trust") or trust_policy(keys)
    grants = sorted(options.get("allow", ()))
    template = options.get("template")
    with (
        using_cache(),
        node.one_engine(progress, carried=options.get("pyodide")),
        tempfile.TemporaryDirectory(prefix="mobpack-") as scratch,
    ):
        pack_file = Path(scratch) / "pack"
        with closing(open_pack_now(pack, trust)) as verified:
            if is_one_file:
                one_file.check_file(output)
                one_file.check_size(verified.source.size)
            complete(verified.check_all())
            team = complete(load_team(verified))
            endpoints = _endpoints(team, grants, options)
            _check_runnable(complete(as_in_a_page(team)), grants)
            _copy(verified, pack_file)
        of_pack = (
            whole_pack(pack_file)
            if is_one_file
            else pack_files(verified, pack_file, is_sealed=is_sealed)
        )
        trust = _for_the_page(trust, verified, keys)
        replay, files = _replay(team, options.get("replay"))
        folder = options.get("pyodide")
        has_tools = "python" in team.powers
        runtime = runtime_files(Downloads(folder, progress), progress, has_tools=has_tools)
        site = SiteFile(
            runtime=runtime.runtime_script,
            console=runtime.console_script,
            pack=of_pack.path,
            from_folder=verified.from_folder,
            trust=trust,
            grants=grants,
            endpoints=endpoints,
            replay=replay,
        )
        files |= runtime.files
        for_tools: Files = {}
        for_model: list[str] = []
        weights: dict[str, Excerpt] = {}
        warnings = verified.warnings
        if has_tools:
            from mobpack.web.tool_files import tool_files

            tools = tool_files(team, runtime.interpreter, folder, progress, grants)
            site.tools = tools.described
            for_tools = tools.files
            files |= for_tools
            warnings = [*warnings, *tools.warnings]
        if is_sealed:
            site.runtime, script = sealing.seal_script()
            files |= script
            site.seal = sealing.describe_seal(site, files, runtime, of_pack, for_tools)
        # No form takes a click before the page has said what a run downloads, or that it is sealed.
        outline = "" if is_sealed or options.get("model") else outline_of(team, replay)
        files |= _page(
            template, team, runtime, site, files, outline=outline, is_one_file=is_one_file
        )
        if not is_one_file:
            check_output(output, [*files, SITE_FILE, SERVICE_WORKER, MANIFEST])
        with compressing({} if is_one_file else files):
            site.prefetch = _boot_once(site, runtime, pack_file)
        if of_pack.is_in_pieces:
            site.mobpack_site = PIECED_SITE_FORMAT
            site.prefetch.append(runtime.bundles["pieces"])
        if model := options.get("model"):
            from mobpack.web.model_files import model_files

            part = model_files(model, Downloads(folder, progress))
            site.model = part.described
            weights = part.weights
            for_model = [*part.files, *weights]
            files |= part.files
            files["licenses.txt"] += part.licenses
            warnings = [*warnings, *part.warnings]
        files[SITE_FILE] = msgspec.json.format(msgspec.json.encode(site)) + b"\n"
        unused = {"licenses.txt", "mobpack.d.ts"}
        if not is_sealed:  # which cannot start without any of its bundles
            unused |= runtime.unused_by(team)
        for_offline: Files = {}
        if is_one_file:
            held = {path: data for path, data in files.items() if path not in unused}
            public = [one_file.write_page(output, held, of_pack, runtime.large)]
        else:
            for_offline = offline_files(team, files, of_pack, unused)
            public = publish(output, files | for_offline, of_pack, weights)

    unasked = {*runtime.bundles.values(), *_NOT_FETCHED, *for_tools, replay and replay.path}
    unasked.update(for_model, for_offline.keys() - files.keys())
    unasked -= {runtime.bundles["startup"], *site.prefetch}
    if is_sealed:
        unasked = set(_NOT_FETCHED)
    return SiteReport(
        path=str(output),
        name=team.name,
        version=team.version,
        digest=verified.digest,
        files=public,
        first_visit=public[0]
        if is_one_file
        else _total([file for file in public if file.path not in unasked], of_pack),
        pack_files=sorted(verified.files),
        trusted=[key.name for key in trust.keys],
        endpoints=endpoints,
        model=site.model.name if site.model else None,
        sealed=is_sealed,
        warnings=warnings,
    )


def _for_the_page(
    trust: TrustPolicy, pack: VerifiedPack, named: Collection[KeyReference]
) -> TrustPolicy:
    """A site is public, and whom else its builder trusts is nobody's business."""
    signers = {signer.fingerprint for signer in pack.signers}
    keys = {key.public_key: key for reference in named for key in keys_in(reference)}
    for key in trust.keys:
        if key.public_key in keys or fingerprint(key.public_key) in signers:
            keys[key.public_key] = key
    return msgspec.structs.replace(trust, keys=tuple(keys.values()))


def _total(files: list[PublicFile], pack: PackFiles) -> PublicFile:
    start = pack.first_bytes  # which is compressed already
    total = PublicFile("first visit", size=start, gzip=start, brotli=start)
    for file in files:
        if file.path == pack.path or file.path.endswith("/"):
            continue
        total.size += file.size
        total.gzip += file.gzip
        total.brotli += file.brotli
    return total


def _endpoints(team: Team, grants: Collection[str], options: SiteOptions) -> list[str]:
    """What the page may call. Raises InputError."""
    named = options.get("endpoints", ())
    if options.get("sealed"):
        has_model = bool(options.get("model"))
        sealing.check_sealable(team, grants=grants, endpoints=named, has_model=has_model)
        return []
    extra = [*named, *granted_urls(team, grants)]
    usual = [p.base_url for p in PROVIDERS.values() if p.base_url.startswith("https:")]
    return list(dict.fromkeys([*map(origin_of, usual), *LOOPBACK, *map(origin_of, extra)]))


def _check_runnable(team: Team, grants: Collection[str]) -> None:
    if team.unsupported:
        problems = "; ".join(team.unsupported)
        raise InputError(f"{team.name} cannot run here: {problems}", code="unsupported")
    if missing := [power for power in team.powers if power not in grants]:
        raise NotGrantedError(team, missing)


def _copy(pack: VerifiedPack, file: Path) -> None:
    """Write the very bytes that were verified."""
    source = pack.source
    with file.open("wb") as out:
        for offset in range(0, source.size, _COPY_BYTES):
            out.write(complete(source.read(offset, min(_COPY_BYTES, source.size - offset))))


def _replay(team: Team, path: Path | None) -> tuple[Replay | None, Files]:
    if path is None:
        return None, {}
    from mobpack.web.replays import case_of

    case = case_of(team, path)
    request = {"flow": case.flow, "params": case.params}
    folder, files = hashed("replay", {"recording.json": msgspec.json.encode(case.recording)})
    return Replay(f"{folder}recording.json", request), files


def _page(
    template: Path | None,
    team: Team,
    runtime: RuntimeFiles,
    site: SiteFile,
    others: Files,
    *,
    outline: str,
    is_one_file: bool,
) -> Files:
    static, files = hashed("page", read_folder(template / "static") if template else {})
    context = {
        "team": describe_team(team),
        "outline": outline,
        "static": static,
        "preload": [] if is_one_file else runtime.preload,
        "runtime_script": site.runtime,
        "sealed": site.seal is not None,
        "console_script": runtime.console_script,
    }
    page = render_page(template, context)
    if is_one_file:
        page = one_file.standing_alone(page, files, others["licenses.txt"])
    guarded = with_policy(page, site.endpoints, one_file=is_one_file, sealed=site.seal is not None)
    return files | {"index.html": guarded}


def _boot_once(site: SiteFile, runtime: RuntimeFiles, pack_file: Path) -> list[str]:
    """Prove that the runtime starts and accepts the pack. Returns the bundles that this took."""

    def boot() -> bytes:
        (step,) = node.boot(runtime.for_node, [probe.opening(site, str(pack_file))])
        return msgspec.json.encode([runtime.bundles[name] for name in step.fetched])

    key = content_key(msgspec.json.encode(site))  # its paths hold the hashes of all the content
    return msgspec.json.decode(cached("boots", key, boot), type=list[str])
