"""A tool that runs any code, and servers for it to reach or miss."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from textwrap import dedent

from mobpack_runtime.providers.scripted import tool_call
from tests.tools.python.helpers import results, team

KIT = '''
    import ctypes, os, signal, socket, subprocess, sys, tempfile, time
    from pathlib import Path

    def f(code: str):
        """Run statements, and give the value of the last line."""
        *statements, last = code.strip().splitlines()
        names = dict(globals())
        exec("\\n".join(statements), names)
        return eval(last, names)
'''


def act(code, tool="f"):
    return tool_call(tool, code=dedent(code))


def kit(folder, files=None, **settings):
    return team(folder / "team", KIT, {"f": settings}, files)


def confined(pack, *codes, allow=(), **options):
    return results(pack, *map(act, codes), allow=["python", *allow], **options)


def unconfined(pack, *codes, allow=(), **options):
    return results(pack, *map(act, codes), allow=["python:unconfined", *allow], **options)


def failed(result):
    return isinstance(result, dict) and "error" in result


@contextmanager
def web_server(tls=None):
    """Answers with the request's body, or `hello`. `seen` has each request's line and headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append((self.requestline, self.headers))
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"hello"
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Access-Control-Allow-Origin", "*")
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen = []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
