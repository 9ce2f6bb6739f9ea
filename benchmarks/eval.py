"""`mobpack eval` beside Inspect: the same cases, one call to an instant model and one check each.

Each runs in a process of its own, in turns, and keeps its usual record on disk. Inspect has an
environment of its own in the cache, since it needs some eighty packages.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.outside_data import TEST_CACHE

PEER = "inspect-ai==0.3.299"
ROUNDS = 3
TARGET = 5

OURS = """
import mobpack
step = {"role": "solver", "message": "{{ params.prompt }}", "dispatch_mode": "one_to_one"}
team = {"id": "bench", "profiles": {"solver": {"model": "openai/instant"}}}
team["flows"] = {"main": {"steps": {"solve": step}}}
model = mobpack.ScriptedModel(lambda request: "Re: " + request.messages[-1].text)
print(mobpack.eval(team, cases="cases.jsonl", model=model).sides[0].pass_rate)
"""

THEIRS = """
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample, json_dataset
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes

def sample(case):
    return Sample(input=case["params"]["prompt"], target=case["expect"]["result_contains"])

def answer(messages, *_):
    output = ModelOutput.from_content("mockllm", "Re: " + messages[-1].text)
    output.usage = ModelUsage()  # or it would count the tokens
    return output

task = Task(dataset=json_dataset("cases.jsonl", sample), scorer=includes())
[log] = eval(task, model=get_model("mockllm/model", custom_outputs=answer), display="none")
print(log.results.scores[0].metrics["accuracy"].value)
"""


def peer_python():
    folder = TEST_CACHE / PEER.replace("==", "-")
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "-p", sys.executable, folder], check=True)
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "-p", folder, PEER], check=True)
    return folder / "bin" / "python"


def seconds_of(python, program, count):
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "cases.jsonl").open("w") as cases:
            for number in range(count):
                wanted = f"number {number}" if number % 10 else "something else"
                params = {"prompt": f"Say the number {number}"}
                expect = {"result_contains": [wanted]}
                print(json.dumps({"params": params, "expect": expect}), file=cases)
        start = time.perf_counter()
        done = subprocess.run(
            [python, "-c", program],
            cwd=folder,
            env=os.environ | {"MOBPACK_HOME": folder, "XDG_DATA_HOME": folder},
            check=True,
            stdout=subprocess.PIPE,
        )
        assert abs(float(done.stdout) - 0.9) < 1e-6, done.stdout
        return time.perf_counter() - start


def main(count):
    peer = peer_python()
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(seconds_of(sys.executable, OURS, count))
        theirs.append(seconds_of(peer, THEIRS, count))
    ratio = statistics.median(theirs) / statistics.median(ours)
    print(f"{count:,} cases, the whole process, median of {ROUNDS}")
    print(f"mobpack  {statistics.median(ours):.2f} s")
    print(f"Inspect  {statistics.median(theirs):.2f} s")
    print(f"ratio    {ratio:.1f}x as fast (the target is {TARGET}x or more)")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000)
