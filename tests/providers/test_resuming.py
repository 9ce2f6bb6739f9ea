import asyncio
import json

import pytest

import mobpack
from tests.model_server import ModelServer, Verbatim, error
from tests.providers.helpers import APIS, SIGNATURE, STREAMS, router_for
from tests.providers.teams import ROOM, write_team


@pytest.mark.parametrize("api", APIS)
async def test_signed_thinking_is_sent_the_same_after_a_resume(api, tmp_path):
    asked_again = asyncio.Event()
    loop = asyncio.get_running_loop()

    def hang(body):
        loop.call_soon_threadsafe(asked_again.set)
        return Verbatim(then="hang")

    script = [Verbatim(STREAMS[api]), hang, error(400, "that is enough")]
    ids = []
    with ModelServer(script) as server:
        async with router_for(server.origin) as router:
            options = {"model": f"{api}/m", "client": router, "on_start": ids.append}
            run = asyncio.create_task(
                mobpack.run_async(write_team(tmp_path, ROOM), "Hi", **options)
            )
            run.add_done_callback(lambda _: asked_again.set())
            await asked_again.wait()
            run.cancel()
            await asyncio.wait([run])
            await mobpack.resume_async(ids[0], model=router)
    _, before, after = server.requests
    assert after == before and SIGNATURE in json.dumps(after)
