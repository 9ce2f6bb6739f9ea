"""`mobpack web`."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

import click

from mobpack.cli.options import LOCAL_PATH, PATH, trust_options
from mobpack.cli.output import json_option, note, path_argument, print_json, print_table, say
from mobpack.cli.pack_display import index_line
from mobpack.cli.remedies import explain
from mobpack.packs.in_page import is_page
from mobpack.packs.trust import trust_policy
from mobpack.web.building import SiteOptions, SiteReport, build_site
from mobpack.web.folder import PublicFile
from mobpack_runtime.pack.paths import SEARCH_FOLDER

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_LISTED_PACK_FILES = 30


def _site_options(command: Callable[..., Any]) -> Callable[..., Any]:
    options = [
        click.option(
            "--endpoint",
            "endpoints",
            multiple=True,
            metavar="URL",
            help="Let the page call this server too. Repeatable.",
        ),
        click.option(
            "--allow", multiple=True, metavar="POWER", help="Grant a power that `inspect` lists."
        ),
        click.option(
            "--model",
            metavar="local[/...]",
            help="Put a model in the site, to run in the page with no key: local, "
            "local/PATH.gguf or local/hf:OWNER/REPO/FILE.gguf.",
        ),
        click.option(
            "--sealed",
            is_flag=True,
            help="Cut the page off from the network before the team starts. Use with --model.",
        ),
        click.option(
            "--template", type=_FOLDER, metavar="DIR", help="Use DIR/index.html, a Jinja2 page."
        ),
        click.option(
            "--replay",
            type=click.Path(exists=True, dir_okay=False, path_type=Path),
            help="Include a run saved by `run --record`, for visitors without a key.",
        ),
        click.option(
            "--pyodide",
            type=_FOLDER,
            metavar="DIR",
            help="Take Pyodide and other downloads from DIR.",
        ),
    ]
    command = trust_options(command)
    for option in reversed(options):
        command = option(command)
    return command


@click.group()
def web_command() -> None:
    """Build or serve a static site that runs a pack in the browser.

    \b
    Example:
      mobpack web build team.mobpack -o site && mobpack web serve site
    """


@web_command.command()
@click.argument("pack", type=PATH)
@click.option(
    "--output",
    "-o",
    required=True,
    type=LOCAL_PATH,
    metavar="PATH",
    help="The site's folder, or NAME.html for one file that runs from disk.",
)
@_site_options
@json_option
def build(pack: str, output: Path, as_json: bool, **options: Unpack[SiteOptions]) -> None:
    """Write a site for a pack or source folder.

    The page trusts the pack's trusted signers and each --key. No provider key goes into the site.

    \b
    Example:
      mobpack web build team.mobpack -o site --endpoint https://llm.example.com
      mobpack web build team.mobpack -o team.html
    """
    options["keys"] = click.get_current_context().params["trusted_keys"]
    report = build_site(pack, output, progress=note, **options)
    for warning in report.warnings:
        note(f"warning: {warning}")
    if as_json:
        print_json(report)
    else:
        _print_report(report)


def _print_report(report: SiteReport) -> None:
    folders: dict[str, list[PublicFile]] = {}
    for file in report.files:
        folders.setdefault("/".join(file.path.split("/")[:2]), []).append(file)
    rows = [
        _row(files[0].path if len(files) == 1 else f"{folder}/ ({len(files)} files)", files)
        for folder, files in folders.items()
    ]
    is_one_file = is_page(report.path)
    if is_one_file:
        say(f"Wrote {report.path}, {report.first_visit.size / 1e6:,.1f} MB.")
        say("Whoever has it can read every file in the pack:")
    else:
        total = _row("A first visit", [report.first_visit])
        print_table(["FILE", "SIZE", "GZIP", "BROTLI"], [*rows, total])
        say("\nAll of these are public once the site is, and so is every file in the pack:")
    own = [path for path in report.pack_files if not path.startswith(SEARCH_FOLDER)]
    for path in own[:_LISTED_PACK_FILES]:
        say(f"  {path}")
    if in_index := len(report.pack_files) - len(own):
        say(f"  {index_line(in_index)}")
    if (more := len(own) - _LISTED_PACK_FILES) > 0:
        say(f"  and {more:,} more, which --json lists")
    say(f"\nThe page trusts: {', '.join(report.trusted) or 'no key'}")
    if report.model:
        say(f"The page runs: {report.model}, whose licence must let you publish its weights")
    calls = "nothing, since it is sealed" if report.sealed else ", ".join(report.endpoints)
    say(f"The page may call: {calls}")
    command = f"mobpack web serve {path_argument(report.path)}"
    advice = "Open the file in a browser." if is_one_file else f"Try it with: {command}"
    say(f"Built {report.name} {report.version}. {advice}")


def _row(name: str, files: list[PublicFile]) -> list[str]:
    columns = zip(*[(file.size, file.gzip, file.brotli) for file in files], strict=True)
    return [name, *[f"{sum(column) / 1000:9,.1f} kB" for column in columns]]


@web_command.command()
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--port", type=click.IntRange(0, 65535), help="Default: 8000, or any free port.")
@click.option("--proxy", is_flag=True, help="Make the page's model calls with this shell's keys.")
@click.option("--new-token", is_flag=True, help="Replace the proxy's kept link and token.")
@_site_options
def serve(
    path: Path, port: int | None, proxy: bool, new_token: bool, **options: Unpack[SiteOptions]
) -> None:
    """Serve a site on this machine, until Ctrl-C.

    PATH may also be a pack or a source folder. It is then built as `web build` would, and again
    when you reload the page after a change.

    \b
    Example:
      mobpack web serve team --proxy
    """
    from mobpack.platform.endpoints import endpoints_from_environment
    from mobpack.web.serving import serve_site

    providers = endpoints_from_environment() if proxy else None
    options["keys"] = click.get_current_context().params["trusted_keys"]
    if options["trust"] == trust_policy():
        options["trust"] = None  # so that each rebuild reads the store again

    async def forever() -> None:
        serving = serve_site(
            path,
            port=port,
            proxy=providers,
            new_token=new_token,
            progress=note,
            explain=explain,
            **options,
        )
        async with serving as url:
            if providers:
                note(f"Holding the keys for {', '.join(providers)}")
            say(f"Serving {url}")
            await asyncio.Event().wait()

    with suppress(KeyboardInterrupt):
        asyncio.run(forever())
