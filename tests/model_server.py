"""A scripted streaming Chat Completions server on loopback, with CORS.

    with ModelServer(["First.", Answer(calls=[("search", {"query": "5xx"})]), "Done."]) as server:
        subprocess.run([...], env=os.environ | server.env)
        assert server.requests[0]["model"] == "test"

A script is a list of answers, used in order; one answer, used every time; or a function from
the request's body to an answer, which runs on the request's own thread and so may block.
An answer is text, a dict (sent as JSON text), an `Answer` or a `Verbatim`.
"""

import json
import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from mobpack.prices.cache import encoded_table


@dataclass
class Answer:
    text: str = ""
    calls: Sequence[tuple[str, dict]] = ()
    pause: float = 0  # seconds before each chunk
    input_tokens: int = 10
    output_tokens: int = 5
    finish: str | None = None
    hang: bool = False  # go quiet after the text, until the server stops


@dataclass
class Verbatim:
    """Any response at all. It ends cleanly, by dropping the connection, or never."""

    chunks: Iterable[bytes] = ()
    status: int = 200
    headers: dict = field(default_factory=dict)
    then: str = "end"  # or "drop" or "hang"
    pause: float = 0


def sse(*events):
    return [
        b"data: %s\n\n" % (event if isinstance(event, bytes) else json.dumps(event).encode())
        for event in events
    ]


def chunk(finish=None, **delta):
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "test",
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
    }


def error(status, message, headers=None, **fields):
    body = json.dumps({"error": {"message": message, **fields}}).encode()
    return Verbatim([body], status, {"content-type": "application/json", **(headers or {})})


def last_text(body):
    """The text of a request's last message."""
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def echo(body):
    return f"Re: {last_text(body)}"


def _cache_prices():
    """Each test has a new home, where each process would spend half a second on the table."""
    if "MOBPACK_HOME" in os.environ:
        encoded_table()


class ModelServer:
    """`cors` lists the request headers that a page may send; None allows no other origin."""

    def __init__(self, script=echo, *, cors="authorization, content-type"):
        self.script = list(script) if isinstance(script, list | tuple) else script
        self.cors = cors
        self.requests = []  # bodies, in order of arrival
        self.headers = []  # and their headers, with names in lower case
        self.paths = []
        self.connections = 0
        self.stopping = threading.Event()
        self._lock = threading.Lock()
        self._call_numbers = count(1)

    def __enter__(self):
        _cache_prices()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.base_url = f"{self.origin}/v1"
        self.env = {"OPENAI_BASE_URL": self.base_url, "OPENAI_API_KEY": "sk-test-0123456789abcdef"}
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.stopping.set()
        self._server.shutdown()
        self._server.server_close()

    def respond(self, path, headers, body):
        with self._lock:
            self.requests.append(body)
            self.headers.append(headers)
            self.paths.append(path)
            answer = self.script
            if isinstance(answer, list):
                answer = answer.pop(0) if answer else error(400, "the script has run out")
        if callable(answer):
            answer = answer(body)
        if isinstance(answer, str | dict):
            answer = Answer(answer if isinstance(answer, str) else json.dumps(answer))
        return answer if isinstance(answer, Verbatim) else self._stream(answer)

    def _stream(self, answer):
        events = [chunk(role="assistant", content="")]
        events += [chunk(content=answer.text[at : at + 8]) for at in range(0, len(answer.text), 8)]
        if answer.hang:
            return Verbatim(sse(*events), then="hang", pause=answer.pause)
        for index, (name, arguments) in enumerate(answer.calls):
            text = json.dumps(arguments)
            opening = {"index": index, "id": f"call_{next(self._call_numbers)}", "type": "function"}
            events += [
                chunk(tool_calls=[{**opening, "function": {"name": name, "arguments": text[:3]}}]),
                chunk(tool_calls=[{"index": index, "function": {"arguments": text[3:]}}]),
            ]
        events.append(chunk(answer.finish or ("tool_calls" if answer.calls else "stop")))
        usage = {"prompt_tokens": answer.input_tokens, "completion_tokens": answer.output_tokens}
        events.append({**chunk(), "choices": [], "usage": usage})
        return Verbatim(sse(*events, b"[DONE]"), pause=answer.pause)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with self.server.owner._lock:
            self.server.owner.connections += 1
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # the client hung up, as it does to cancel

    def log_message(self, *arguments):
        pass

    def _begin(self, status, headers):
        self.send_response(status)
        if cors := self.server.owner.cors:
            self.send_header("access-control-allow-origin", "*")
            self.send_header("access-control-allow-headers", cors)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def do_OPTIONS(self):
        self._begin(204, {"content-length": "0"})

    def do_POST(self):
        owner = self.server.owner
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = owner.respond(self.path, headers, body)
        defaults = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        self._begin(response.status, defaults | response.headers)
        for piece in response.chunks:
            if response.pause and owner.stopping.wait(response.pause):
                break
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        if response.then == "hang":
            owner.stopping.wait()
        if response.then == "end":
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True
