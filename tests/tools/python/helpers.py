"""Teams with Python tools, a model that calls them, and a package index on loopback."""

import hashlib
import io
import json
import re
import tarfile
import threading
import zipfile
from base64 import urlsafe_b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import metadata
from textwrap import dedent

from packaging.requirements import Requirement

import mobpack
from mobpack_runtime.providers.scripted import ScriptedModel, reply
from tests.scenarios.world import results as results_in
from tests.team.teams import write

WASM = "cp314-cp314-pyemscripten_2026_0_wasm32"


def team(folder, code, tools=("f",), files=None, **pack):
    """One member with `tools`: names of functions in `code`, or a dict of their settings."""
    settings = tools if isinstance(tools, dict) else {name: {} for name in tools}
    definition = {
        "mobpack": {"name": "t", "version": "1", **pack},
        "profiles": {"lead": {"model": "openai/test", "tools": {"python": list(settings)}}},
        "tools": {name: {"function": f"tools/kit.py:{name}", **s} for name, s in settings.items()},
    }
    sources = {"tools/kit.py": code, **(files or {})}
    sources = {path: dedent(s) if isinstance(s, str) else s for path, s in sources.items()}
    return write(folder, {"mobpack.toml": definition, **sources})


def parsed(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


def results(pack, *turns, allow=("python",), **options):
    """What the model gets for its calls. A turn is one call, or a list that is made at once."""
    lines = [reply(*turn) if isinstance(turn, list) else turn for turn in turns]
    model = ScriptedModel([*lines, "done"])
    report = mobpack.run(pack, "go", model=model, allow=allow, **options)
    assert report.status == "completed", report.error
    return results_in(model.requests[-1])


def wheel(name, version, files=None, *, tag="py3-none-any", requires=()):
    """`{file name: bytes}`. By default its one module holds its VERSION."""
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {needed}\n" for needed in requires)
    files = (files or {f"{name}.py": f"VERSION = {version!r}"}) | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    record = "".join(f"{path},{_record_of(data)}\n" for path, data in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n"
    return {f"{name}-{version}-{tag}.whl": zipped(files)}


def installed_wheels(name):
    """A package of this environment and all that it needs, packed again for `package_index`."""
    found = metadata.distribution(name)
    tag = re.search("Tag: (.*)", found.read_text("WHEEL"))[1]
    files = {
        str(path): path.read_binary()
        for path in found.files
        if path.suffix != ".pyc" and not path.parts[0].endswith((".dist-info", ".."))
    }
    needs = [line for line in found.requires or () if ";" not in line]
    wheels = wheel(name.replace("-", "_"), found.version, files, tag=tag, requires=needs)
    for needed in needs:
        wheels |= installed_wheels(Requirement(needed).name)
    return wheels


def source_archive(name, version, script="pass"):
    """A package with a build script of its own, which first runs one line."""
    ((file, data),) = wheel(name, version).items()
    backend = f"""
        import os, pathlib
        def build_wheel(folder, *_, **__):
            exec({script!r})
            pathlib.Path(folder, {file!r}).write_bytes({data!r})
            return {file!r}
    """
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, text in {"backend.py": dedent(backend), "pyproject.toml": system}.items():
            entry = tarfile.TarInfo(f"{name}-{version}/{path}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return {f"{name}-{version}.tar.gz": buffer.getvalue()}


def offered(files, **fields):
    """The entry of one file in Pyodide's lock file."""
    ((file, data),) = files.items()
    name, version = file.removesuffix(".zip").split("-")[:2]
    entry = {"name": name, "version": version, "file_name": file, **fields}
    return {name: entry | {"sha256": hashlib.sha256(data).hexdigest()}}


def _record_of(data):
    data = data.encode() if isinstance(data, str) else data
    digest = urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    return f"sha256={digest},{len(data)}"


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, data in files.items():
            archive.writestr(zipfile.ZipInfo(path), data)
    return buffer.getvalue()


class Index:
    """Serves `files` by name, and lists them as a package index does."""

    def __init__(self, files):
        self.files = dict(files)
        self.requests = []
        self.url = ""

    @property
    def env(self):
        """Every source of downloads is this server."""
        return {
            "UV_DEFAULT_INDEX": f"{self.url}/simple/",
            "UV_NO_CONFIG": "1",
            "PIP_INDEX_URL": f"{self.url}/simple/",
            "PIP_CONFIG_FILE": "/dev/null",
            "PIP_NO_CACHE_DIR": "1",
            "MOBPACK_PYODIDE_MIRROR": f"{self.url}/pyodide",
            "PYODIDE_CROSS_BUILD_ENV_METADATA_URL": f"{self.url}/cross-environments.json",
        }

    def answer(self, path):
        self.requests.append(path)
        last = path.rstrip("/").rpartition("/")[2]
        if not path.startswith("/simple/"):
            return self.files.get(last if path.startswith("/files/") else path[1:])
        links = [
            f'<a href="/files/{name}#sha256={hashlib.sha256(data).hexdigest()}">{name}</a>'
            for name, data in self.files.items()
            if name.partition("-")[0].replace("_", "-") == last
        ]
        return f"<!doctype html>{''.join(links)}".encode() if links else None


@contextmanager
def package_index(files=()):
    index = Index(files)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = index.answer(self.path)
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Type", "text/html" if "/simple/" in self.path else "a/b")
            self.send_header("Content-Length", str(len(body or b"")))
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body or b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        index.url = f"http://127.0.0.1:{server.server_port}"
        yield index
        server.shutdown()
