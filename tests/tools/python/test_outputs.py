"""What changed in `out/` is found exactly, by a scan or, among many files, by a watch."""

import os
import shutil
from contextlib import closing, suppress

from hypothesis import given
from hypothesis import strategies as st

from mobpack_runtime.tools.python.serving import outputs

PATHS = st.sampled_from(["out", "out/a", "out/b", "out/a/x", "out/b/x", "out/a/x/y", "away"])
ACTS = st.tuples(st.sampled_from(["write", "write", "remove", "move", "mkdir"]), PATHS, PATHS)


def act(kind, path, other, number):
    if kind == "write":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number:03}")
    elif kind == "remove":
        (shutil.rmtree if path.is_dir() else os.remove)(path)
    elif kind == "move":
        path.rename(other)
    else:
        path.mkdir()


@given(st.lists(st.lists(ACTS, max_size=5), max_size=6), st.sampled_from([0, 1_000]))
def test_the_changes_add_up_to_what_is_there(tmp_path_factory, calls, most_scanned):
    root = tmp_path_factory.mktemp("work")
    kept = {}
    with closing(outputs.Outputs(root, most_scanned)) as folder:
        for number, acts in enumerate(calls):
            for kind, path, other in acts:
                with suppress(OSError):
                    act(kind, root / path, root / other, number)
            if (root / "out").is_file():
                (root / "out").unlink()
            for path, size in folder.changes().items():
                kept[path] = None if size is None else (root / path).read_text()
            there = {str(p.relative_to(root)): p for p in root.glob("out/**/*") if p.is_file()}
            expected = {path: file.read_text() for path, file in there.items()}
            assert {path: text for path, text in kept.items() if text} == expected


def test_among_many_files_a_call_looks_only_at_those_it_touched(tmp_path, monkeypatch):
    with closing(outputs.Outputs(tmp_path)) as folder:
        folder.place([(f"out/{number}", 0, "") for number in range(200)])
        folder.changes()
        folder.changes()
        looked_at = []
        lstat = os.lstat
        monkeypatch.setattr(os, "lstat", lambda path: looked_at.append(path) or lstat(path))
        (tmp_path / "out/7").write_text("new")
        assert folder.changes() == {"out/7": 3}
        assert 0 < len(looked_at) < 5
