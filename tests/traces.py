"""Searching every byte under a folder."""

import subprocess


def files_with(folder, *texts):
    """In another process, since closing a file here would drop this one's SQLite locks on it."""
    patterns = [f"--regexp={text}" for text in texts]
    done = subprocess.run(["grep", "-rlF", *patterns, folder], capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout.splitlines()
