"""A program that is run to its end."""

import os
import threading

from mobpack.platform.processes import run_to_end


def test_stopping_it_ends_what_it_started(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    stop = threading.Event()
    ends = []

    def watch():
        with pipe.open("rb") as written:  # opens once the grandchild has
            stop.set()
            ends.append(written.read())

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    ended = run_to_end(["sh", "-c", "sleep 90 > pipe & wait"], tmp_path, seconds=90, stop=stop)
    watcher.join(30)

    assert ended.has_failed
    assert ends == [b""]
