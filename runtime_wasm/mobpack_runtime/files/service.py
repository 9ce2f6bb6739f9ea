"""What one runtime has for files."""

from collections.abc import Callable
from os import PathLike

from mobpack_runtime.errors import InputError
from mobpack_runtime.files.contents import Contents
from mobpack_runtime.files.ports import FileStore
from mobpack_runtime.files.sources import NewFile
from mobpack_runtime.files.uploads import Uploads
from mobpack_runtime.ports import Store

ReadPath = Callable[[str | PathLike[str]], NewFile]


def _no_paths(path: str | PathLike[str]) -> NewFile:
    raise InputError("this runtime cannot read a path; give the file's name and content")


class FileService:
    """`read_path` is for a platform that has a file system."""

    def __init__(
        self, store: Store, file_store: FileStore | None = None, read_path: ReadPath = _no_paths
    ) -> None:
        if file_store is None:
            from mobpack_runtime.files.in_store import FilesInStore

            file_store = FilesInStore(store)
        self.store = file_store
        self.uploads = Uploads(store, file_store)
        self.read_path = read_path

    def contents(self, home: str) -> Contents:
        return Contents(self.store, home)
