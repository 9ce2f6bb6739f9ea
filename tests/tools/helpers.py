import asyncio
import subprocess
import sys

import mobpack
from mobpack_runtime.providers.scripted import ScriptedModel
from mobpack_runtime.store.memory import MemoryStore
from tests.scenarios.world import results
from tests.team.teams import write


def solo(**tools):
    """The definition of a team with one member."""
    return {"id": "solo", "profiles": {"w": {"model": "gpt-test", "tools": tools}}}


async def play(team, *calls, **options):
    """Make the calls one after another. Gives their results and the model."""
    model = ScriptedModel([*calls, "done"])
    options.setdefault("storage", MemoryStore())
    report = await mobpack.run_async(team, "go", model=model, **options)
    assert report.status == "completed", report
    return results(model.requests[-1]), model


async def skip_ahead(monkeypatch, seconds):
    """Move the event loop's clock on, and let the timers that are then due go off."""
    loop = asyncio.get_running_loop()
    earlier = loop.time
    monkeypatch.setattr(loop, "time", lambda: earlier() + seconds)
    last = asyncio.Event()
    loop.call_later(0, last.set)  # timers go off in order
    await last.wait()


def offered(model, member=None):
    request = model.requests_from(member)[0] if member else model.requests[0]
    return {tool.name: tool for tool in request.tools}


def source(folder, settings, files=None, name="solo"):
    """A source folder with one profile, whose table ends with `settings`."""
    head = f'[mobpack]\nname = "{name}"\nversion = "1.0.0"\n[profiles.w]\nmodel = "openai/test"\n'
    return write(folder, {"mobpack.toml": head + settings, **(files or {})})


def cli(*arguments, status=0):
    command = [sys.executable, "-m", "mobpack", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == status, done.stdout + done.stderr
    return done
