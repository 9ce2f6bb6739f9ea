"""A Chat Completions server that answers at once. It prints its URL, and counts its calls."""

import json
import socket

from aiohttp import web

from benchmarks.workloads.common import ANSWER
from tests.model_server import chunk, sse

HEADERS = {"access-control-allow-origin": "*", "access-control-allow-headers": "*, authorization"}

calls = 0
refused = set()


def decide(messages):
    """A prompt such as `count 7` asks for seven rounds. Returns text, or tool calls."""
    last, role = messages[-1], messages[0]["content"].split()[0]
    asked = next(m["content"] for m in reversed(messages) if m["role"] == "user")
    last_word = asked.rsplit(maxsplit=1)[-1]
    number = int(last_word) if last_word.isdigit() else 0
    done = sum(m["role"] == "tool" for m in messages)
    if role == "FLAKY" and last_word not in refused:
        refused.add(last_word)
        raise web.HTTPBadRequest(text="Only the second attempt is answered.", headers=HEADERS)
    if role == "JUDGE":
        return json.dumps({"ok": sum(m["role"] == "user" for m in messages) >= number})
    if role == "ADDER" and done < number:
        return [("add", {"a": 1, "b": 2})]
    if role == "WRITER" and done < number:
        return [("write_file", {"path": f"note-{done}.md", "content": f"{done}. {ANSWER}"})]
    if "SKILLED" in messages[0]["content"] and done < number:
        return [("load_skill", {"name": f"s{done}"})]
    if role == "READER" and last["role"] != "tool":
        return [("search_assets", {"query": "socket timeout"})]
    if role in ("A", "B") and last["role"] != "tool" and number:
        body = f"{ANSWER} {number - 1}"
        return [("datetime", {}), ("send_message", {"peer_id": "ba"[role == "B"], "body": body})]
    return ANSWER


async def complete(request):
    global calls
    if request.method != "POST":
        return web.Response(text=str(calls), headers=HEADERS | {"access-control-max-age": "600"})
    calls += 1
    answer = decide((await request.json())["messages"])
    if isinstance(answer, str):
        chunks = [chunk(content=answer[at : at + 40]) for at in range(0, len(answer), 40)]
        chunks.append(chunk("stop"))
    else:
        functions = [{"name": name, "arguments": json.dumps(given)} for name, given in answer]
        made = [{"index": n, "id": f"c{calls}-{n}", "function": f} for n, f in enumerate(functions)]
        chunks = [chunk(tool_calls=made), chunk("tool_calls")]
    usage = {"choices": [], "usage": {"prompt_tokens": 50, "completion_tokens": 50}}
    body = b"".join(sse(*chunks, usage, b"[DONE]"))
    return web.Response(body=body, content_type="text/event-stream", headers=HEADERS)


if __name__ == "__main__":
    app, listener = (
        web.Application(client_max_size=1 << 30),
        socket.create_server(("127.0.0.1", 0), backlog=1024),
    )
    app.router.add_route("*", "/v1/chat/completions", complete)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=1024)
