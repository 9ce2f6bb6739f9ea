import base64
import json
import os
import random
import socket
import ssl
import subprocess
import threading
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import bcrypt
import oras.client
import pytest
import requests

from mobpack.packs.body import compress
from mobpack.packs.building import build
from mobpack.packs.registry.references import is_allowed, parse_reference
from mobpack.platform.home import user_folder
from mobpack_runtime.pack import tar
from mobpack_signing.errors import InputError
from tests.hosts.brokers import free_port
from tests.packs.helpers import (
    EDITS,
    cli,
    cli_json,
    flip_in_asset,
    knowledge_base,
    make_team,
    open_bytes,
    refusal,
    saved,
)
from tests.polling import wait_until

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
LOGIN = base64.b64encode(b"ana:word").decode()


@contextmanager
def docker_registry(folder, **settings):
    port = free_port()
    settings |= {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(folder)}},
        "http": {"addr": f"127.0.0.1:{port}"},
    }
    (folder / "config.yml").write_text(json.dumps(settings))

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = ["docker-registry", "serve", folder / "config.yml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: is_listening() or server.poll() is not None)
            assert server.poll() is None
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


@contextmanager
def serving(answer, certificate=None):
    """`answer(request)` gives a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def own_docker_login(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with docker_registry(tmp_path_factory.mktemp("registry")) as host:
        yield host


@pytest.fixture
def tag(registry):
    return f"oci://{registry}/acme/team-{os.urandom(4).hex()}:1"


def manifest_url(tag):
    host, _, rest = tag.removeprefix("oci://").partition("/")
    return f"http://{host}/v2/{rest.replace(':', '/manifests/')}"


def files(request):
    path = Path(request.path.partition("?")[0].lstrip("/"))
    return (200, {}, path.read_bytes()) if path.is_file() else (404, {}, b"")


@pytest.mark.parametrize("container", ["mobpack", "meerkat"])
def test_a_pushed_pack_is_a_valid_artifact_and_pulls_back_the_same(ana, tag, container):
    data = Path(build(make_team(), "a.mobpack", sign=ana, format=container).path).read_bytes()
    pushed = cli_json("push", "a.mobpack", tag)
    answer = requests.get(manifest_url(tag), headers={"Accept": MANIFEST_TYPE})
    assert answer.json()["artifactType"] == "application/vnd.mobpack.pack.v1"
    assert pushed["reference"].endswith("@" + answer.headers["Docker-Content-Digest"])
    assert cli_json("push", "a.mobpack", tag)["reference"] == pushed["reference"]

    cli("pull", tag.removeprefix("oci://"))
    assert Path("triage.mobpack").read_bytes() == data
    assert "exists" in cli("pull", tag, status=2).stderr
    client = oras.client.OrasClient(insecure=True)
    [by_oras] = client.pull(tag.removeprefix("oci://"), outdir=str(Path("oras").absolute()))
    assert Path(by_oras).read_bytes() == data


def test_a_container_image_is_refused_as_no_pack(tag):
    Path("config.json").write_text('{"architecture": "amd64", "os": "linux"}')
    Path("layer").write_bytes(b"a root file system")
    oras.client.OrasClient(insecure=True).push(
        tag.removeprefix("oci://"),
        files=["layer:application/vnd.oci.image.layer.v1.tar"],
        manifest_config="config.json:application/vnd.oci.image.config.v1+json",
    )
    assert refusal("pull", tag) == "not_a_pack"


def test_a_pinned_reference_refuses_a_moved_tag(signed, ana, tag):
    pushed = cli_json("push", signed, tag)
    manifest = pushed["reference"].partition("@")[2]
    pins = [f"{tag}@sha256:{pushed['digest']}", f"{tag}@{manifest}"]
    for pinned in pins:
        cli("pull", pinned, "-o", "got.mobpack")
    cli("push", build(make_team("new", {"assets/new": "x"}), "new.mobpack", sign=ana).path, tag)
    for pinned in pins:
        assert refusal("pull", pinned, "-o", "moved.mobpack") == "pin_mismatch"
        assert cli_json("verify", pinned)["digest"] == pushed["digest"]  # from the cache
    assert not Path("moved.mobpack").exists()
    assert cli_json("pull", pushed["reference"], "-o", "old.mobpack")["digest"] == pushed["digest"]
    assert cli_json("verify", tag)["digest"] != pushed["digest"]


def test_a_changed_signer_is_refused(signed, bo, tag):
    manifest = cli_json("push", signed, tag)["reference"].partition("@")[2]
    cli("push", build("team", "bo.mobpack", sign=bo).path, tag, "--key", "bo.key.pub")
    assert refusal("pull", tag) == "unknown_signer"
    assert refusal("pull", f"{tag}@{manifest}", "--key", "bo.key.pub") == "pin_mismatch"
    assert not Path("triage.mobpack").exists()


def test_an_altered_or_untrusted_pack_is_not_pushed(ana, tag):
    make_team(files={"assets/big": random.Random(0).randbytes(300_000)})
    assert refusal("push", build("team", "a.mobpack").path, tag) == "unsigned"
    flip_in_asset(build("team", "a.mobpack", sign=ana).path)
    assert refusal("push", "a.mobpack", tag) == "altered"
    assert "there is no" in cli("pull", tag, status=2).stderr


def test_the_users_docker_login_is_used(signed, tmp_path, monkeypatch):
    Path("users").write_bytes(b"ana:" + bcrypt.hashpw(b"word", bcrypt.gensalt(4)))
    auth = {"htpasswd": {"realm": "test", "path": str(tmp_path / "users")}}
    with docker_registry(tmp_path, auth=auth) as host:
        tag = f"oci://{host}/team:1"
        assert f"docker login {host}" in cli("push", signed, tag, status=2).stderr
        Path("config.json").write_text(json.dumps({"auths": {host: {"auth": LOGIN}}}))
        cli("push", signed, tag)

        helper = Path("docker-credential-test")
        helper.write_text("""#!/bin/sh\necho '{"Username": "ana", "Secret": "word"}'\n""")
        helper.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        Path("config.json").write_text('{"credsStore": "test"}')
        cli("pull", tag)


def test_a_login_is_traded_for_a_token_that_the_storage_host_never_sees(signed, tag, registry):
    cli("push", signed, tag)
    seen = []

    def storage(request):
        seen.append(request.headers["Authorization"])
        return 200, {}, Path(signed).read_bytes()

    def gate(request):
        given = request.headers["Authorization"]
        if request.path.startswith("/token"):
            return (200, {}, b'{"token": "T"}') if given == f"Basic {LOGIN}" else (401, {}, b"")
        if given != "Bearer T":
            return 401, {"WWW-Authenticate": f'Bearer realm="http://{host}/token"'}, b""
        if "/blobs/" in request.path:
            return 307, {"Location": f"http://{storage_host}/blob"}, b""
        return 200, {}, requests.get(manifest_url(tag), headers={"Accept": MANIFEST_TYPE}).content

    with serving(storage) as storage_host, serving(gate) as host:
        assert "denied" in cli("verify", tag.replace(registry, host), status=2).stderr
        Path("config.json").write_text(json.dumps({"auths": {host: {"auth": LOGIN}}}))
        cli("verify", tag.replace(registry, host))
    assert seen == [None]


@pytest.mark.parametrize("kept_by", ["the file", "the file alone", "a helper"])
def test_an_identity_token_is_traded_for_a_token(signed, tag, registry, kept_by, monkeypatch):
    cli("push", signed, tag)
    forms = []

    def guard(request):
        if request.path.startswith("/token"):
            body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
            forms.append(dict(parse_qsl(body.decode())))
            is_known = forms[-1].get("refresh_token") == "re+fresh"
            return (200, {}, b'{"access_token": "pass"}') if is_known else (401, {}, b"")
        if request.headers["Authorization"] != "Bearer pass":
            challenge = f'Bearer realm="http://{host}/token",service="s",scope="repository:r:pull"'
            return 401, {"WWW-Authenticate": challenge}, b""
        return 307, {"Location": f"http://{registry}{request.path}"}, b""

    def log_in(token):
        helper = Path("docker-credential-vault")
        helper.write_text(f"""#!/bin/sh\necho '{{"Username": "<token>", "Secret": "{token}"}}'""")
        helper.chmod(0o755)
        nobody = base64.b64encode(b"00000000-0000-0000-0000-000000000000:").decode()
        configs = {
            "the file": {"auths": {host: {"auth": nobody, "identitytoken": token}}},
            "the file alone": {"auths": {host: {"identitytoken": token}}},
            "a helper": {"auths": {host: {}}, "credsStore": "vault"},
        }
        Path("config.json").write_text(json.dumps(configs[kept_by]))

    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    with serving(guard) as host:
        log_in("expired")
        said = cli("pull", tag.replace(registry, host), status=2).stderr
        assert f"docker login {host}" in said and "expired" not in said
        log_in("re+fresh")
        cli("pull", tag.replace(registry, host), "-o", "got.mobpack")
    assert Path("got.mobpack").read_bytes() == Path(signed).read_bytes()
    assert forms[-1] == {
        "grant_type": "refresh_token",
        "refresh_token": "re+fresh",
        "client_id": "mobpack",
        "service": "s",
        "scope": "repository:r:pull",
    }


def ranged_files(sent):
    """Like `files`, with ranges. The length of each answer is added to `sent`."""

    def answer(request):
        status, headers, body = files(request)
        if wanted := request.headers["Range"]:
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            last = min(last, len(body) - 1)
            status, headers = 206, {"Content-Range": f"bytes {first}-{last}/{len(body)}"}
            body = body[first : last + 1]
        sent.append(len(body))
        return status, headers, body

    return answer


def published(key, name="new.mobpack"):
    return Path(build("team", name, sign=key).path).read_bytes()


def test_a_second_pull_fetches_what_changed_and_two_hundredths_of_the_pack(ana):
    knowledge_base(notes=2_400)
    sent = []
    with serving(ranged_files(sent)) as host:
        for number, (name, edit) in enumerate({"nothing": list, **EDITS}.items()):
            edit()
            data = published(ana, f"team-{number}.mobpack")
            sent.clear()
            cli("pull", f"http://{host}/team-{number}.mobpack", "-o", f"got-{number}.mobpack")
            assert Path(f"got-{number}.mobpack").read_bytes() == data
            assert sum(sent) < len(data) / 50 if number else sent == [len(data)], name


def test_a_second_pull_of_many_small_files_does_without_their_list(ana):
    chance = random.Random(1)
    scraps = {f"assets/notes/{n}.md": chance.randbytes(1_200).hex() for n in range(10_000)}
    make_team(
        files=scraps | {f"assets/{'long/' * 25}name": "x", "hooks/a.sh": "true"}, form="meerkat"
    )
    note = Path("team/assets/notes/77.md")
    edits = dict(list(EDITS.items())[:3])
    edits["no frame's size"] = lambda: note.write_text(note.read_text()[::-1])
    sent = []
    with serving(ranged_files(sent)) as host:
        for number, (name, edit) in enumerate({"nothing": list, **edits}.items()):
            edit()
            data = published(ana)
            sent.clear()
            cli("pull", f"http://{host}/new.mobpack", "-o", "got.mobpack")
            assert Path("got.mobpack").read_bytes() == data
            index = len(open_bytes(data).archive.index_frame)
            assert index > len(data) / 50
            # A wrong guess costs the index, and no more.
            allowed = len(data) / 50 + (index if name == "no frame's size" else 0)
            assert number == 0 or sum(sent) < allowed, name


@pytest.mark.parametrize("fault", ["no bytes", "other bytes", "a huge size", "an unsound earlier"])
def test_ranges_that_go_wrong_end_in_a_whole_download(ana, fault):
    knowledge_base()
    earlier = published(ana, "got.mobpack")
    if fault == "an unsound earlier":
        archive = open_bytes(earlier).archive
        signatures = compress(tar.member(".mobpack/signatures.jsonl", b"{"))
        saved(archive.index_frame + signatures + earlier[archive.body.places[0] :], "got.mobpack")
    EDITS["an added asset"]()
    data = published(ana)

    def answer(request):
        status, headers, body = ranged_files([])(request)
        if status == 206 and fault == "a huge size":
            headers["Content-Range"] += "0" * 5_000
        elif status == 206 and fault == "no bytes":
            body = b""
        elif status == 206 and fault == "other bytes" and "bytes 0-" not in str(headers):
            body = body[::-1]
        return status, headers, body

    with serving(answer) as host:
        cli("pull", f"http://{host}/new.mobpack", "-o", "got.mobpack")
    assert Path("got.mobpack").read_bytes() == data


def test_a_second_pull_from_a_registry_fetches_what_changed(ana, tag, registry):
    knowledge_base()
    sent = []

    def counting(request):
        headers = {name: request.headers[name] for name in ("Accept", "Range")}
        answer = requests.get(f"http://{registry}{request.path}", headers=headers)
        sent.append(len(answer.content))
        passed_on = {"Content-Range": answer.headers.get("Content-Range", "")}
        return answer.status_code, passed_on, answer.content

    published(ana, "got.mobpack")  # it need not have come from there
    EDITS["an added asset"]()
    data = published(ana)
    cli("push", "new.mobpack", tag)
    with serving(counting) as host:
        cli("pull", tag.replace(registry, host), "-o", "got.mobpack")
    assert Path("got.mobpack").read_bytes() == data
    assert sum(sent) < 200_000


@pytest.mark.parametrize("fault", ["no ranges", "a damaged cache", "an altered pack", "a stranger"])
def test_a_second_pull_is_checked_like_a_first(ana, bo, fault):
    knowledge_base()
    published(ana)
    with serving(files if fault == "no ranges" else ranged_files([])) as host:
        pull = ("pull", f"http://{host}/new.mobpack", "-o", "got.mobpack")
        cli(*pull)
        first = Path("got.mobpack").read_bytes()
        Path("team/assets/z.png").write_bytes(random.Random(0).randbytes(90_000))
        data = published(bo if fault == "a stranger" else ana)
        if fault == "a damaged cache":
            flip_in_asset(next(user_folder("cache").rglob("*.mobpack")))
        if fault == "an altered pack":
            flip_in_asset("new.mobpack")
        if code := {"an altered pack": "altered", "a stranger": "unknown_signer"}.get(fault):
            assert refusal(*pull) == code
            assert Path("got.mobpack").read_bytes() == first
        else:
            cli(*pull)
            assert Path("got.mobpack").read_bytes() == data
    assert not list(user_folder("cache").rglob("*.mobpack-tmp"))


def test_a_registry_that_is_gone_fails_at_once():
    with serving(files) as host:
        pass
    assert "cannot reach" in cli("pull", f"oci://{host}/team", status=1).stderr


def test_https_checks_the_servers_certificate(signed, monkeypatch):
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    pem = subprocess.check_output(["openssl", *request.split(), "-keyout", "-"])
    Path("server.pem").write_bytes(pem)
    with serving(files, "server.pem") as host:
        assert "certificate" in cli("verify", f"https://{host}/{signed}", status=1).stderr
        monkeypatch.setenv("SSL_CERT_FILE", "server.pem")
        cli("verify", f"https://{host}/{signed}")


def test_a_pinned_url_is_fetched_once_and_its_trust_is_checked_every_time(signed):
    digest = cli_json("verify", signed)["digest"]
    file_hash = sha256(Path(signed).read_bytes()).hexdigest()
    with serving(files) as host:
        url = f"http://{host}/{signed}"
        assert refusal("verify", f"{url}#sha256={'0' * 64}") == "pin_mismatch"
        cli("verify", f"{url}@sha256:{digest}")
        cli("verify", f"{url}#sha256={file_hash}")
    cli("verify", f"{url}@sha256:{digest}")
    cli("verify", f"{url}#sha256={file_hash}")
    cli("verify", url, status=1)
    cli("trust", "revoke", "ana")
    assert refusal("verify", f"{url}@sha256:{digest}") == "revoked"


def test_a_cached_pack_that_was_signed_again_is_fetched_again(signed, bo):
    with serving(files) as host:
        url = f"http://{host}/{signed}@sha256:{cli_json('verify', signed)['digest']}"
        cli("verify", url)
        cli("trust", "revoke", "ana")
        build("team", signed, sign=bo)
        cli("verify", url, "--key", "bo.key.pub")


def test_failed_downloads_are_explained_and_leave_nothing(signed, bo, home):
    Path("page.html").write_text("<html>Please log in</html>")
    build("team", "bo.mobpack", sign=bo)
    data = Path(signed).read_bytes()
    with serving(files) as host:
        said = cli("verify", f"http://{host}/gone?token=SECRET", status=2).stderr
        assert "404" in said and "SECRET" not in said
        assert refusal("verify", f"http://{host}/page.html") == "not_a_pack"
        assert refusal("verify", f"http://{host}/bo.mobpack") == "unknown_signer"
    with serving(lambda request: (200, {"Content-Length": len(data)}, data[:100])) as host:
        assert "broke off" in cli("verify", f"http://{host}/a", status=1).stderr
    assert not [path for path in (home / "cache").rglob("*") if path.is_file()]


def test_a_redirect_is_followed_only_to_a_safe_scheme(signed):
    def redirect(request):
        scheme = request.path.lstrip("/")
        return 302, {"Location": f"{scheme}://{target}/{signed}"}, b""

    with serving(files) as target, serving(redirect) as host:
        cli("verify", f"http://{host}/http")
        assert "not https" in cli("verify", f"http://{host}/ftp", status=1).stderr
    assert not is_allowed("http://127.0.0.1/a", "https://packs.example/a")


@pytest.mark.parametrize(
    "text",
    [
        "http://packs.example/a",
        "file:///a",
        "https://user:SECRET@packs.example/a",
        "https://packs.example/a#sha256=abc",
        "oci://packs.example/a@sha256:abc",
        "oci://packs.example/../a",
        "oci://packs.example/Team",
        "oci://team",
    ],
)
def test_unsafe_or_misspelt_references_are_bad_input(text):
    with pytest.raises(InputError) as refused:
        parse_reference(text)
    assert "SECRET" not in str(refused.value)


@pytest.mark.parametrize(
    "config",
    [
        '{"auths": {"HOST": "c2VjcmV0"}}',
        '{"auths": {"HOST": {"auth": "c2VjcmV0\\n"}}}',
        '{"auths": {"HOST": {"auth": "c2VjcmV0\\u20ac"}}}',
        '{"credHelpers": ["a"]}',
        '{"credsStore": "text"}',
        '{"credsStore": "empty"}',
    ],
)
def test_a_damaged_login_is_named_and_not_quoted(config, tmp_path, monkeypatch):
    for name, said in {"text": "c2VjcmV0", "empty": "{}"}.items():
        Path(f"docker-credential-{name}").write_text(f"#!/bin/sh\necho '{said}'\n")
        Path(f"docker-credential-{name}").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with serving(lambda _: (401, {"WWW-Authenticate": "Basic"}, b"")) as host:
        Path("config.json").write_text(config.replace("HOST", host))
        said = cli("pull", f"oci://{host}/team:1", status=2).stderr
    assert "config.json" in said and "docker login" in said and "c2VjcmV0" not in said


@pytest.mark.parametrize("token", [b"<html>", b"[]"])
def test_a_token_service_that_gives_no_token_is_named(token):
    def gate(request):
        if request.path.startswith("/token"):
            return 200, {}, token
        return 401, {"WWW-Authenticate": f'Bearer realm="http://{host}/token"'}, b""

    Path("config.json").write_text('{"auths": null}')  # as Go writes an empty map
    with serving(gate) as host:
        assert "token service" in cli("pull", f"oci://{host}/team:1", status=1).stderr
