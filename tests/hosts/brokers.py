"""A real nats-server on loopback."""

import socket
import subprocess
from contextlib import contextmanager

from tests.polling import wait_until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for_line(log, text, process):
    wait_until(lambda: text in log.read_text() or process.poll() is not None)
    assert text in log.read_text()


def start_broker(folder, address, port, *options, prefix=()):
    log = folder / "nats.log"
    command = [
        *prefix,
        "nats-server",
        "-js",
        "-sd",
        folder,
        "-a",
        address,
        "-p",
        str(port),
        *options,
    ]
    with log.open("w") as output:
        process = subprocess.Popen(command, stderr=output)
    wait_for_line(log, "Server is ready", process)
    return process


@contextmanager
def broker(folder, *options, port=None):
    port = port or free_port()
    with start_broker(folder, "127.0.0.1", port, *options) as process:
        try:
            yield f"nats://127.0.0.1:{port}"
        finally:
            process.kill()


def self_signed(folder, address):
    """Returns the broker's options; the certificate is also its own authority."""
    key, certificate = folder / "tls.key", folder / "tls.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ["-subj", "/CN=broker", "-addext", f"subjectAltName=IP:{address}"]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names, *files], check=True, capture_output=True)
    return ["--tls", "--tlscert", certificate, "--tlskey", key], certificate
