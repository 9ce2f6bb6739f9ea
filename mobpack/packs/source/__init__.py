"""Source folders: Meerkat's two forms, and mobpack.toml."""

from mobpack.packs.source.meerkat import meerkat_obstacles
from mobpack.packs.source.reading import Source, read_source

__all__ = ["Source", "meerkat_obstacles", "read_source"]
