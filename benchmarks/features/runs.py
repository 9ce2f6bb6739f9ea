"""Features that take one run, from its input to its result and files."""

import base64
import json
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchmarks.features import floors
from benchmarks.workloads import documents, teams

PAGE_SETUP = """const { doc } = arg;
window.files = doc ? { doc: new File([Uint8Array.fromBase64(doc.data)], doc.name) } : {};"""
PAGE_RUN = """const report = completed(await mob.run({ params: arg.params, files }));
for (const { name } of report.files) await (await mob.file(report.run_id, name)).arrayBuffer();"""


class Feature(NamedTuple):
    team: Callable[[int], dict]
    size: int
    at_once: int | None = 1  # model calls; None for a job that has no floor
    takes_items: bool = False
    calls_model: bool = True
    document: documents.Kind | None = None


FEATURES = {
    "chain, steps": Feature(teams.chain, 30),
    "fan-out, members": Feature(teams.fan_out, 50, at_once=500),
    "loop, iterations": Feature(teams.loop, 10),
    "conversation, messages": Feature(teams.conversation, 20),
    "Python tool, calls": Feature(teams.python_tool, 20),
    "first search, assets": Feature(teams.search, 300, at_once=None),
    "text in, pages": Feature(teams.reader, 50, document=documents.TEXT),
    "PDF in, pages": Feature(teams.reader, 10, document=documents.PDF),
    "Word in, pages": Feature(teams.reader, 10, document=documents.WORD),
    "files out": Feature(teams.writer, 20),
    "map, items": Feature(teams.mapping, 100, at_once=8, takes_items=True),
    "code step, items": Feature(teams.code, 100, at_once=8, takes_items=True, calls_model=False),
    "skills, folders": Feature(teams.skills, 10),
}


class Job(NamedTuple):
    pack: Path
    params: dict
    doc: Path | None

    def sent_doc(self):
        if self.doc is None:
            return None
        return {"name": self.doc.name, "data": base64.b64encode(self.doc.read_bytes()).decode()}


def job_of(bench, feature, size):
    params = {"items": teams.items(size)} if feature.takes_items else {"prompt": f"count {size}"}
    doc = None
    if feature.document:
        doc = Path(f"document-{size}{feature.document.suffix}")
        doc.write_bytes(feature.document.make(size))
    return Job(bench.pack(feature.team(size)), params, doc)


def time_feature(bench, label, feature):
    jobs = [job_of(bench, feature, size) for size in (feature.size, 10 * feature.size)]
    model_calls = []

    def counted(cost_of):
        def count(job):
            before = bench.model_calls()
            cost = cost_of(job)
            model_calls.append(bench.model_calls() - before)
            return cost

        return count

    def by_cli(job):
        words = ["run", job.pack, "-q", "--allow", "python", "-o", f"out-{time.monotonic_ns()}"]
        for name, value in job.params.items():
            words += ["--param", f"{name}={json.dumps(value) if feature.takes_items else value}"]
        return bench.cli(*words, *(["--file", f"doc={job.doc}"] if job.doc else []))

    def by_python(job):
        options = {
            "params": job.params,
            "files": {"doc": str(job.doc)} if job.doc else {},
            "allow": ["python"],
            "output": f"out-{time.monotonic_ns()}",
        }
        return bench.python(
            f"assert mobpack.run({str(job.pack)!r}, **{options!r}).status == 'completed'"
        )

    def by_rpc(job):
        files = {"doc": job.sent_doc()} if job.doc else {}

        def work(client):
            report = client.run(params=job.params, files=files)
            for file in report["files"]:
                client.call("run/read_file", run_id=report["run_id"], name=file["name"])

        return bench.rpc(job.pack, work)

    def by_page(job):
        argument = {"params": job.params, "doc": job.sent_doc()}
        return bench.page(job.pack, PAGE_RUN, argument, PAGE_SETUP)

    def by_console(job):
        return bench.console(job.pack, {"Items": "\n".join(job.params["items"])})

    def batches():
        count = model_calls[-1] if feature.calls_model else 10 * feature.size
        return floors.in_batches(count, feature.at_once)

    @cache
    def reading():
        if feature.document is None:
            return 0
        return bench.python(feature.document.reading, f"path = {str(jobs[-1].doc)!r}").seconds

    @cache
    def floor():
        return reading() + floors.bare_calls(bench, batches(), calls_model=feature.calls_model)

    @cache
    def page_floor():
        pack = jobs[-1].pack
        return reading() + floors.bare_calls_in_page(
            bench, pack, batches(), calls_model=feature.calls_model
        )

    bench.row(label, "CLI", counted(by_cli), jobs, feature.at_once and floor)
    bench.row(label, "Python", counted(by_python), jobs, feature.at_once and floor)
    bench.row(label, "RPC", counted(by_rpc), jobs, feature.at_once and floor)
    bench.row(label, "browser", counted(by_page), jobs, feature.at_once and page_floor)
    if feature.team is teams.mapping:
        bench.row(label, "console", counted(by_console), jobs, page_floor)


def measure(bench):
    for name, feature in FEATURES.items():
        if bench.wants(label := f"{name}: {feature.size}, {10 * feature.size}"):
            bench.empty_store()
            time_feature(bench, label, feature)
