"""What a run's files cost its Python tools: a map that writes a file for each item, at two sizes,
and the memory that a large input takes.
"""

import resource
import tempfile
import time
from pathlib import Path

import mobpack
from tests.team.teams import write

COUNTS = (300, 3_000)
INPUT_BYTES = 1 << 30
CODE = """
from pathlib import Path

def save(number: int):
    "Write a file."
    Path(f"out/{number}.txt").write_text(str(number))

def measure(path: str):
    "Read a file to its end."
    with open(path, "rb") as file:
        return sum(map(len, iter(lambda: file.read(1 << 20), b"")))
"""


def team_of(folder: Path, step: dict[str, object], **more: object) -> Path:
    tool = {"function": f"kit.py:{step['tool']}"}
    definition = {
        "mobpack": {"name": "files", "version": "1"},
        "tools": {step["tool"]: tool},
        "flows": {"main": {"steps": {"only": step}}},
    }
    return write(folder, {"mobpack.toml": definition | more, "kit.py": CODE})


def time_maps(scratch: Path) -> None:
    step = {"tool": "save", "for_each": "params.all", "arguments": {"number": "{{ item }}"}}
    team = team_of(scratch / "map", step)
    for count in COUNTS:
        start = time.perf_counter()
        storage = scratch / f"{count}.db"
        report = mobpack.run(
            team, params={"all": [*range(count)]}, allow=["python"], storage=storage
        )
        assert len(report.files) == count, report.error
        print(f"a map that writes {count:,} files: {time.perf_counter() - start:.1f} s")


def weigh_input(scratch: Path) -> None:
    schema = {"type": "object", "properties": {"doc": {"type": "string", "format": "file"}}}
    step = {"tool": "measure", "arguments": {"path": "{{ params.doc }}"}}
    team = team_of(scratch / "read", step, input_schema=schema)
    peaks = []
    for size in (1, INPUT_BYTES):
        with (doc := scratch / "doc.bin").open("wb") as file:
            file.truncate(size)
        report = mobpack.run(team, files={"doc": doc}, allow=["python"], storage=scratch / "in.db")
        assert report.outputs == {"only": size}, report.error
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
    print(f"a tool reads a 1 GiB input: the runtime's peak memory grows {peaks[1] - peaks[0]} MiB")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        weigh_input(Path(scratch))
        time_maps(Path(scratch))


if __name__ == "__main__":
    main()
