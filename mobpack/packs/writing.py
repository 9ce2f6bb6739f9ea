"""Writing the selected files as a pack, copying what the last build has packed already."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from mobpack.packs.body import Body, StaleError
from mobpack.packs.earlier import Earlier, IndexedSegment, remember
from mobpack.packs.framed import Layout, write_pack
from mobpack.packs.selection import Selection, SourceFile
from mobpack.packs.signer import PackSigner
from mobpack.packs.source import Source
from mobpack_runtime.pack.index import digest_of

# Called with the bytes done and the bytes in all.
Progress = Callable[[int, int], None]

_REMEMBER_FROM_BYTES = 1 << 20


class Written(NamedTuple):
    digest: str
    files: int


class _KeyFoundError(Exception):
    """Even a file that is left out would move the cuts between frames, so the layout is void."""


class Writer:
    """Methods raise InputError."""

    def __init__(
        self,
        source: Source,
        selection: Selection,
        key: PackSigner | None,
        progress: Progress | None,
        ships_index: bool,  # if its team can search
    ) -> None:
        self.warnings: list[str] = []
        self._source = source
        self._selection = selection
        self._key = key
        self._progress = progress
        self._ships_index = ships_index
        self._searches = False
        self._segments: dict[str, IndexedSegment] = {}

    def write_plain(self, out: BinaryIO) -> None:
        """With no look at the assets' text, and no use of the cache."""
        self._write_whole(out, None)

    def write_meerkat(self, out: BinaryIO) -> Written:
        from mobpack.packs.meerkat import write_meerkat_pack

        selection = self._selection
        advance = _counter(sum(file.size for file in selection.files), self._progress)
        sign = self._key.meerkat_file if self._key else None
        entries = write_meerkat_pack(out, selection.read(sorted(selection.files)), sign, advance)
        selection.check_tokens()
        return Written(digest_of(entries), len(entries))

    def write_build(self, out: BinaryIO, output: Path, earlier: Earlier | None) -> Written:
        """`out` is to become the file `output`."""
        folder = self._source.folder
        selection = self._selection
        profiles = self._source.team.definition.profiles.values()
        self._searches = any(profile.tools.builtins for profile in profiles)
        if earlier:
            earlier.compare_stamps(folder, selection)
            selection.leave_out_keys(f for f in selection.files if f.path not in earlier.paths)
        body, digest = self._write_whole(out, earlier)
        if sum(file.size for file in selection.files) >= _REMEMBER_FROM_BYTES:
            remember(folder, pack=output, body=body, selection=selection, segments=self._segments)
        return Written(digest, len(body.files))

    def _write_whole(self, out: BinaryIO, earlier: Earlier | None) -> tuple[Body, str]:
        is_first_try = True
        while True:
            try:
                return self._try_to_write(out, earlier, is_first_try)
            except StaleError:
                earlier = None
            except _KeyFoundError:
                self._selection.leave_out_keys(self._selection.files)
            is_first_try = False

    def _try_to_write(
        self, out: BinaryIO, earlier: Earlier | None, is_first_try: bool
    ) -> tuple[Body, str]:
        selection = self._selection
        searches = self._searches and any(f.path.startswith("assets/") for f in selection.files)
        layout = Layout(selection.files, has_search_index=searches and self._ships_index)
        holds_earlier = earlier is not None and earlier.copy_has_ended() and is_first_try
        if earlier and earlier.frame_bytes != layout.frame_bytes:
            earlier = None
        advance = _counter(layout.size, self._progress)
        keys = len(selection.keys)

        def add(body: Body, bundles: list[list[SourceFile]], earlier: Earlier | None) -> None:
            for files in bundles:
                if earlier and (bundle := earlier.bundle_of(files, selection)):
                    earlier.copy(bundle, body)
                    advance(sum(file.size for file in files))
                elif len(selection.keys) == keys:
                    body.add(selection.read(files), advance)
                if len(selection.keys) != keys:
                    raise _KeyFoundError

        def fill(body: Body) -> None:
            add(body, layout.front, None if layout.alignment else earlier)
            if layout.alignment:
                body.align(layout.alignment)
            add(body, layout.bulk, earlier)
            selection.check_tokens()
            if searches:
                self._index(body, earlier)
            if earlier:
                earlier.check_pack()

        return write_pack(
            out,
            name=self._source.manifest.name,
            version=self._source.manifest.version,
            layout=layout,
            fill=fill,
            sign=self._key.envelope if self._key else None,
            holds_earlier=holds_earlier,
        )

    def _index(self, body: Body, earlier: Earlier | None) -> None:
        from mobpack.packs.search_index import Indexer

        indexer = Indexer(self._selection, earlier)
        indexer.index(body, self._ships_index)
        self._segments = indexer.segments
        self.warnings = indexer.warnings


def _counter(total: int, progress: Progress | None) -> Callable[[int], None]:
    done = 0

    def advance(size: int) -> None:
        nonlocal done
        done += size
        if progress:
            progress(done, total)

    return advance
