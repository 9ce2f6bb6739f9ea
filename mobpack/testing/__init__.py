"""Testing a team without a key: with a script, or with a recorded run.

model = ScriptedModel(analyst="The cache is cold.", lead="Warm it first.")
report = mobpack.run("team", "Checkout errors doubled", model=model)
model.assert_finished()
"""

from mobpack.testing.cases import Case, Expectations, load_case, load_recording, save_case
from mobpack.testing.runner import CaseResult, find_cases, run_case, run_case_async
from mobpack_runtime.offline.replay import Recording, RecordingModel, ReplayModel
from mobpack_runtime.providers.model import ModelRequest
from mobpack_runtime.providers.scripted import ScriptedModel, reply, tool_call

__all__ = [
    "Case",
    "CaseResult",
    "Expectations",
    "ModelRequest",
    "Recording",
    "RecordingModel",
    "ReplayModel",
    "ScriptedModel",
    "find_cases",
    "load_case",
    "load_recording",
    "reply",
    "run_case",
    "run_case_async",
    "save_case",
    "tool_call",
]
