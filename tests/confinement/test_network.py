"""Declared hosts and secrets. Every name here is looked up in a table, and leads to loopback."""

import datetime
import io
import socket
import ssl
import threading
from base64 import b64encode
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given, settings
from hypothesis import strategies as st

import mobpack
from mobpack.confinement.addresses import is_public
from mobpack.confinement.proxy_requests import body_of, read_request
from mobpack.platform.pack_reading import complete
from mobpack_runtime.files.sources import joined
from mobpack_runtime.limits.files import PIECE_BYTES
from mobpack_runtime.tools.mcp.secrets import Secrets
from mobpack_runtime.tools.python.secret_files import Masking
from tests.confinement.helpers import KIT, act, confined, failed, kit, unconfined, web_server
from tests.tools.python.helpers import results, team

PACKAGES = Path(requests.__file__).parents[1]
API = ["net:api.test", "net:127.0.0.1"]


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    """The names that mobpack has looked up."""
    names = []
    real = socket.getaddrinfo

    def look_up(host, *rest, **options):
        names.append(host)
        if host not in ("api.test", "other.test", "127.0.0.1"):
            raise socket.gaierror("no such name")
        return real("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return names


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context, whose certificate is the operator's authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    hosts = x509.SubjectAlternativeName([x509.DNSName("api.test"), x509.DNSName("far.test")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(hosts, False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    (tmp_path / "ca.pem").write_bytes(certificate.public_bytes(pem))
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (tmp_path / "key.pem").write_bytes(key.private_bytes(pem, *plain))
    for variable in ("SSL_CERT_FILE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    return context


@contextmanager
def operator_s_proxy(port):
    """Sends every connection to one port of loopback. Gives its URL and the heads that it got."""
    heads = []

    def carry(source, target):
        with suppress(OSError):
            while data := source.recv(9999):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def serve():
        with suppress(OSError):
            while True:
                client = listener.accept()[0]
                with client, socket.create_connection(("127.0.0.1", port)) as server:
                    heads.append(head := client.recv(9999))
                    if head.startswith(b"CONNECT"):
                        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                    else:
                        server.sendall(head)
                    (sender := threading.Thread(target=carry, args=(client, server))).start()
                    carry(server, client)
                    sender.join()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://me:hush@127.0.0.1:{listener.getsockname()[1]}", heads
        listener.shutdown(socket.SHUT_RDWR)


def fetch(url):
    return f"import urllib.request\nurllib.request.urlopen('{url}').read().decode()"


def with_each_client(url):
    return f"""
        sys.path.append('{PACKAGES}')
        import httpx, requests, urllib.request
        first = urllib.request.urlopen('{url}', b'a').read().decode()
        [first, requests.post('{url}', b'b').text, httpx.post('{url}', content=b'c').text]
    """


def test_a_declared_host_works_with_each_client_and_the_operator_s_authority(tmp_path, tls):
    with web_server() as plain, web_server(tls) as secure:
        urls = f"http://api.test:{plain.server_port}/", f"https://api.test:{secure.server_port}/"
        pack = kit(tmp_path, network=["api.test"])
        answers = confined(pack, *map(with_each_client, urls), allow=[*API, f"read:{PACKAGES}"])
    assert answers == [["a", "b", "c"]] * 2


def test_another_host_is_refused_unseen_and_the_grant_is_named(tmp_path, looked_up, caplog):
    with web_server() as server:
        pack = kit(tmp_path, network=["api.test"])
        other = fetch(f"http://other.test:{server.server_port}/")
        for refused in confined(pack, other, fetch("https://other.test/"), allow=API):
            assert refused["message"].endswith("add: --allow net:other.test")
        assert (looked_up, server.seen) == ([], [])
        assert caplog.messages == [refused["message"].splitlines()[-1]]
        assert confined(pack, other, allow=[*API, "net:other.test"]) == ["hello"]


def test_a_tool_has_no_network_by_default(tmp_path):
    with web_server() as server:
        fetching = fetch(f"http://127.0.0.1:{server.server_port}/")
        assert failed(*confined(kit(tmp_path), fetching))
        assert server.seen == []
        assert unconfined(kit(tmp_path), fetching) == ["hello"]


def test_a_private_address_needs_its_own_grant(tmp_path):
    with web_server() as server:
        pack = kit(tmp_path, network=["api.test"])
        fetching = fetch(f"http://api.test:{server.server_port}/")
        (refused,) = confined(pack, fetching, allow=["net:api.test"])
        assert refused["message"].endswith("add: --allow net:127.0.0.1")
        assert server.seen == []
        assert confined(pack, fetching, allow=API) == ["hello"]


def test_which_addresses_are_public():
    """Only text is judged here."""
    private = "10.0.0.1 100.64.0.1 169.254.0.1 0.0.0.0 224.0.0.1 ::1 :: fe80::1 fd00::1 fec0::1"
    wrapped = "::ffff:127.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1"
    assert list(filter(is_public, f"{private} {wrapped}".split())) == []
    assert all(map(is_public, ["1.2.3.4", "2a00::1", "64:ff9b::102:304"]))


def test_requests_go_through_the_operator_s_proxy_whose_login_stays_out(tmp_path, tls, monkeypatch):
    with web_server(tls) as server, operator_s_proxy(server.server_port) as (proxy, heads):
        monkeypatch.setenv("HTTPS_PROXY", proxy)
        answers, refused, variables = confined(
            kit(tmp_path, network=["far.test"]),
            with_each_client("https://far.test/"),
            fetch("https://other.test/"),
            "str(os.environ)",
            allow=["net:far.test", f"read:{PACKAGES}"],
        )
        assert unconfined(kit(tmp_path), fetch("https://far.test/")) == ["hello"]
    assert answers == ["a", "b", "c"]
    assert failed(refused)
    assert "hush" not in variables
    assert len(heads) == 4
    assert all(b"CONNECT far.test:443" in head and b64encode(b"me:hush") in head for head in heads)


def test_one_connection_carries_one_checked_request(tmp_path, monkeypatch):
    two = """
        s = socket.create_connection(('127.0.0.1', int(os.environ['HTTP_PROXY'].split(':')[2])))
        one = b'GET http://%b/ HTTP/1.1\\r\\nHost: other.test\\r\\n\\r\\n'
        s.sendall(one % b'far.test' + one % b'other.test')
        s.makefile().readline().split()[1]
    """
    with web_server() as server, operator_s_proxy(server.server_port) as (proxy, heads):
        monkeypatch.setenv("HTTP_PROXY", proxy)
        assert confined(kit(tmp_path, network=["far.test"]), two, allow=["net:far.test"]) == [200]
    assert [head.count(b"other.test") for head in heads] == [0]


PIECES = [b"GET http://a/ HTTP/1.1\r\n", b"CONNECT a:1 HTTP/1.1\r\n", b"\r\n", b"\r", b"\n", b" "]
PIECES += [b"Content-Length: ", b"Transfer-Encoding: chunked\r\n", b"Host: b", b"x: ", b"2", b"-"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(PIECES[:2]), st.lists(st.sampled_from(PIECES) | st.binary(max_size=3)))
def test_what_is_passed_on_is_exactly_one_request(first, rest):
    source = io.BufferedReader(io.BytesIO(first + b"".join(rest)))
    try:
        request = read_request(source)
        body = b"" if request.is_tunnel else b"".join(body_of(request, source))
    except ValueError:
        return
    head = request.head(request.authority if request.is_tunnel else "http://a/")
    assert head.count(b"\r") == head.count(b"\n") == head.count(b"\r\n")
    again = io.BufferedReader(io.BytesIO(head + body))
    repeated = read_request(again)
    assert (repeated.host, b"".join(body_of(repeated, again))) == ("a", body)
    assert again.read().strip() == b""


def test_hosts_and_secrets_go_only_to_the_tool_that_declares_them(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    monkeypatch.setattr("mobpack.tools.python.processes.Processes.max_runners", 1)
    declaring = {"function": "tools/kit.py:f", "network": ["127.0.0.1"], "secrets": ["TOKEN"]}
    pack = team(tmp_path / "team", KIT, {"f": {}, "g": declaring})
    store = tmp_path / "runs.db"
    with web_server() as server:
        fetching = fetch(f"http://127.0.0.1:{server.server_port}/")
        looking = "[os.environ.get('TOKEN'), len(os.environ.get('TOKEN', ''))]"
        calls = [act(code, tool) for tool in "gf" for code in (fetching, looking)]
        calls.append(act("int(os.environ['TOKEN'])", "g"))
        allow = ["python", "net:127.0.0.1", "secret:TOKEN"]
        fetched, given, refused, lacking, error = results(pack, *calls, allow=allow, storage=store)
    assert (fetched, given, lacking) == ("hello", ["[secret:TOKEN]", 7], [None, 0])
    assert "list it in their `network`" in refused["message"]
    assert "[secret:TOKEN]" in error["message"]
    assert b"hunter2" not in store.read_bytes()


def test_hosts_and_secrets_are_powers(tmp_path, monkeypatch):
    monkeypatch.delenv("TOKEN", raising=False)
    old = kit(tmp_path / "old")
    new = kit(tmp_path / "new", network=["api.test"], secrets=["TOKEN"])
    powers = ["net:api.test", "secret:TOKEN"]
    assert mobpack.inspect(new)["power_uses"]["net:api.test"] == ["the tool f reaches it"]
    assert [each.power for each in mobpack.diff(old, new).powers.added] == powers
    with pytest.raises(mobpack.RefusedError) as refused:
        confined(new, "1")
    assert refused.value.facts["powers"] == powers
    with pytest.raises(mobpack.InputError, match="needs the environment variable TOKEN"):
        confined(new, "1", allow=powers)


@pytest.mark.parametrize(
    "setting",
    [{"network": [host]} for host in ("*.a.test", "https://a.test", "a.test:80", "A.test", "a b")]
    + [{"secrets": [name]} for name in ("", "A=B", "A}${B")],
)
def test_a_bad_host_or_secret_is_named(tmp_path, setting):
    (problem,) = mobpack.validate(kit(tmp_path, **setting)).diagnostics
    assert f"tools.f.{next(iter(setting))}" in str(problem)


def test_a_secret_is_masked_in_the_files_that_a_tool_writes(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2/key")
    saving = """
        start = 'x' * (PIECE - 4)
        Path('out/log.txt').write_text(start + os.environ['TOKEN'] + ' ?key=hunter2%2Fkey')
        """.replace("PIECE", str(PIECE_BYTES))
    calls = (
        saving,
        "Path('out/log.txt').read_text().lstrip('x')",
        "Path('out/cache.db').write_bytes(b'\\0' + os.environ['TOKEN'].encode())",
        "os.mkdir('out/hunter2')\nPath('out', os.environ['TOKEN']).write_text('a')",
        "os.listdir('out')",
    )
    store = tmp_path / "store" / "runs.db"
    store.parent.mkdir()
    pack = kit(tmp_path, secrets=["TOKEN"])
    _, text, binary, named, kept = confined(pack, *calls, allow=["secret:TOKEN"], storage=store)
    assert text == "[secret:TOKEN] ?key=[secret:TOKEN]"
    assert "out/cache.db holds [secret:TOKEN]" in binary["message"]
    assert "the name out/[secret:TOKEN]" in named["message"]
    assert kept == ["log.txt"]
    stored = [path.read_bytes() for path in store.parent.rglob("*") if path.is_file()]
    assert any(b"x[secret:TOKEN]" in content for content in stored)
    assert not any(b"hunter2/key" in content for content in stored)


def test_a_tool_with_a_secret_reaches_only_the_hosts_that_it_declares(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    pack = kit(tmp_path, network=["api.test"], secrets=["TOKEN"])
    with web_server() as server:
        hosts = "api.test", "other.test", "127.0.0.1", "far.test"
        calls = [fetch(f"http://{host}:{server.server_port}/") for host in hosts]
        reached, *refused = confined(pack, *calls, allow=[*API, "net:other.test", "secret:TOKEN"])
        assert (reached, len(server.seen)) == ("hello", 1)
    assert all(each["message"].endswith("the hosts in its `network`") for each in refused)


@given(st.lists(st.text("ab-", max_size=6), max_size=6))
def test_masking_is_the_same_however_a_file_is_cut(pieces):
    secrets = Secrets(["SHORT", "LONG"], {"SHORT": "ab", "LONG": "ab-ab"}, "a tool")

    async def given_pieces():
        for piece in pieces:
            yield piece.encode()

    masking = Masking("out/a.txt", secrets.marks)
    assert complete(joined(masking.apply(given_pieces()))).decode() == secrets.hide("".join(pieces))
