"""A model hub on loopback. Like the real one, it sends a file's bytes from another address."""

import hashlib
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0ffee" + "0" * 34


class Hub:
    def __init__(self):
        self.files = {}  # by OWNER/REPO/FILE
        self.stated_hash = None
        self.stalls_after = None  # bytes
        self.requests = []
        self.ranges = []
        self._closing = threading.Event()
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                with suppress(ConnectionError):
                    hub._answer(self)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, request):
        self.requests.append(request.path)
        if request.path.startswith("/bytes/"):
            return self._send_bytes(request, self.files[request.path.removeprefix("/bytes/")])
        repository, _, rest = request.path[1:].partition("/resolve/")
        name = f"{repository}/{rest.partition('/')[2]}"
        if name not in self.files:
            return _begin(request, 404, {"Content-Length": 0})
        content = self.files[name]
        headers = {
            "Location": f"http://localhost:{self._server.server_port}/bytes/{name}",
            "X-Repo-Commit": COMMIT,
            "X-Linked-Etag": f'"{self.stated_hash or hashlib.sha256(content).hexdigest()}"',
            "X-Linked-Size": len(content),
            "Content-Length": 0,
        }
        return _begin(request, 302, headers)

    def _send_bytes(self, request, content):
        start = int(request.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.ranges.append(start)
        headers = {"Content-Length": len(content) - start}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        _begin(request, 206 if start else 200, headers)
        request.wfile.write(content[start : self.stalls_after])
        if self.stalls_after is not None:
            self._closing.wait()


def _begin(request, status, headers):
    request.send_response(status)
    for name, value in headers.items():
        request.send_header(name, str(value))
    request.end_headers()
