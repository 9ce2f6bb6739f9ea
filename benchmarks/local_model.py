"""Tokens a second of a whole run on a local model, beside the same engine used bare.

Both write the same greedy reply with SmolLM2, in turns, after a first that loads the model. Bare is
llama.cpp called in this process, with no streaming and no HTTP.
"""

import asyncio
import os
import statistics
import tempfile
import time
from pathlib import Path

import xllamacpp
from msgspec import structs

import mobpack
from mobpack.api.mobs import open_providers
from tests.local_model import WEIGHTS, install

ROUNDS = 7
CONTEXT_TOKENS = 2_048
THREADS = 1  # which leaves a core of two for the process that reads the reply
PROMPT = "Explain how rain forms."
TARGET = 0.9
DEFINITION = {
    "id": "writer",
    "profiles": {"writer": {"model": "local", "provider_params": {"temperature": 0}}},
    "flows": {"main": {"steps": {"write": {"role": "writer", "message": "{{ params.prompt }}"}}}},
}


def bare_engine():
    params = xllamacpp.CommonParams()
    params.model.path = str(WEIGHTS)
    params.n_ctx = CONTEXT_TOKENS
    params.cpuparams.n_threads = THREADS
    params.cpuparams_batch.n_threads = THREADS
    params.verbosity = 1
    return xllamacpp.Server(params)


def bare_rate(engine, request):
    messages = [{"role": message.role, "content": message.text} for message in request.messages]
    if request.system:
        messages.insert(0, {"role": "system", "content": request.system})
    start = time.perf_counter()
    reply = engine.handle_chat_completions({"messages": messages, "temperature": 0})
    return reply["usage"]["completion_tokens"] / (time.perf_counter() - start)


class Watched:
    """Keeps the last request, so that the bare engine gets the same words."""

    def __init__(self, model):
        self.check = model.check
        self._model = model

    async def complete(self, request, on_delta):
        self.request = structs.replace(request, messages=list(request.messages))
        reply = await self._model.complete(request, on_delta)
        self.tokens = reply.usage.output_tokens
        return reply


async def measure(store):
    engine = bare_engine()
    ours, bare = [], []
    async with open_providers() as providers:
        model = Watched(providers)
        for _ in range(ROUNDS + 1):
            start = time.perf_counter()
            report = await mobpack.run_async(DEFINITION, PROMPT, client=model, storage=store)
            assert report.status == "completed", report.error
            ours.append(model.tokens / (time.perf_counter() - start))
            bare.append(bare_rate(engine, model.request))
    ratios = [one / other for one, other in zip(ours[1:], bare[1:], strict=True)]
    print(f"a reply of {model.tokens} tokens, median of {ROUNDS}")
    print(f"mobpack  {statistics.median(ours[1:]):.1f} tokens/s")
    print(f"bare     {statistics.median(bare[1:]):.1f} tokens/s")
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"ratio    {statistics.median(ratios):.2f}x ({spread}; the target is {TARGET}x or more)")


if __name__ == "__main__":
    install()
    os.environ["MOBPACK_LOCAL_MODEL"] = str(WEIGHTS)
    os.environ["MOBPACK_LOCAL_CONTEXT"] = str(CONTEXT_TOKENS)
    os.environ["MOBPACK_LOCAL_THREADS"] = str(THREADS)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder) / "runs.sqlite3"))
