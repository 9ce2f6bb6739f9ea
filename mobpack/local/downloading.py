"""Getting a model from the hub, with its progress on stderr."""

import asyncio
from contextlib import closing, suppress
from pathlib import Path

from mobpack.local import download_process
from mobpack.local.children import Child, running_child
from mobpack.local.download_process import Begun, DownloadOrder, Failed
from mobpack.local.names import HubFile
from mobpack.platform.folder_use import FolderUse
from mobpack_runtime.errors import InputError, ModelError

_HUB_SETTINGS = {
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",  # plain HTTP, which can go on from any byte
}
_REDRAW_SECONDS = 0.2


async def download(weights: HubFile) -> Path:
    """One that is here already costs no request. Raises InputError or ModelError."""
    path = weights.path
    if path.exists():
        return path
    order = DownloadOrder(repository=weights.repository, file=weights.file, target=str(path))
    with closing(FolderUse.creating(path.parent)):
        async with running_child(download_process.__name__, order, _HUB_SETTINGS) as child:
            report = await _next_report(child)
            if isinstance(report, Begun):
                report = await _show_progress(child, weights, report)
            if path.exists():
                return path
            if not isinstance(report, Failed):
                report = Failed("bad_download", child.last_lines()[-1])
    kind = InputError if report.code == "unknown_model" else ModelError
    raise kind(f"cannot download {weights}: {report.reason}", code=report.code)


async def _next_report(child: Child) -> Begun | Failed | None:
    return await child.next_report(Begun | Failed)  # type: ignore[arg-type]


async def _show_progress(child: Child, weights: HubFile, begun: Begun) -> Begun | Failed | None:
    """Until the child's next report, which is returned."""
    from rich import filesize, progress
    from rich.console import Console

    console = Console(stderr=True)
    notice = f"Downloading {weights} ({filesize.decimal(begun.size)}) to {weights.path.parent}"
    console.out(notice, highlight=False)
    bar = progress.Progress(
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    with bar:
        partial = Path(begun.partial)
        task = bar.add_task("", total=begun.size, completed=_bytes_in(partial, begun))
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_REDRAW_SECONDS):
                    return await _next_report(child)
            bar.update(task, completed=_bytes_in(partial, begun))


def _bytes_in(partial: Path, begun: Begun) -> int:
    try:
        return partial.stat().st_size
    except FileNotFoundError:  # it is whole, and has been renamed or removed
        return begun.size
