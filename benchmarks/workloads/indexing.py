"""SQLite's full-text index of a folder's assets, as a floor for mobpack's own."""

import sqlite3
import sys
from pathlib import Path

if __name__ == "__main__":
    index = sqlite3.connect(":memory:")
    index.execute("CREATE VIRTUAL TABLE texts USING fts5(text, tokenize=porter, content='')")
    texts = ([path.read_text("utf-8")] for path in Path(sys.argv[1], "assets").iterdir())
    index.executemany("INSERT INTO texts VALUES (?)", texts)
    index.commit()
