"""A controller, a broker and three hosts in network namespaces, killed and cut off at random.

Usage: chaos FOLDER ROUNDS. It must run in namespaces of its own, where it may act as root; nothing
in them has a route to the outside.
"""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

from tests.cli.test_crashes import BUSY_MOB, notes
from tests.hosts.brokers import self_signed, start_broker
from tests.polling import wait_until

HOSTS = ["h0", "h1", "h2"]
NODES = ["broker", "controller", *HOSTS]
BROKER, PORT = "10.77.0.1", 4222


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


def lay_network():
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)
    ip("link add switch up type bridge")
    for number, node in enumerate(NODES, 1):
        ip(f"netns add {node}")
        ip(f"link add {node} up master switch type veth peer eth0 netns {node}")
        ip(f"-n {node} address add 10.77.0.{number}/24 dev eth0")
        ip(f"-n {node} link set eth0 up")


def main(folder, rounds):
    lay_network()
    tls, authority = self_signed(folder, BROKER)
    os.environ.update(NATS_CA=str(authority), NATS_TOKEN="sesame")

    def start(node, mode="work"):
        inside = ["ip", "netns", "exec", node]
        if node == "broker":
            return start_broker(folder, BROKER, PORT, *tls, "--auth", "sesame", prefix=inside)
        role = [mode] if node == "controller" else ["host", node, f"tls://{BROKER}:{PORT}"]
        process = subprocess.Popen([*inside, *BUSY_MOB, folder, *role], stdout=subprocess.PIPE)
        assert mode == "finish" or process.stdout.readline() == b"busy\n"
        return process

    def wait_for_progress():
        """Every sender, and so every host, must get going again."""
        before = len(notes(folder, "effect"))

        def senders():
            return {job.split("-")[1] for (job,) in notes(folder, "effect")[before:]}

        wait_until(lambda: len(senders()) >= 3)

    running = {node: start(node) for node in ["broker", *HOSTS, "controller"]}
    chance = random.Random(rounds)
    faults = [("kill", "h0"), ("cut", "broker"), ("kill", "controller")]
    faults += [(chance.choice(["kill", "cut"]), chance.choice(NODES)) for _ in range(rounds - 3)]
    for fault, node in faults:
        wait_for_progress()
        time.sleep(chance.uniform(0, 0.1))
        print(fault, node, flush=True)
        if fault == "kill":
            running[node].kill()
            running[node].wait()
            running[node] = start(node)
        else:
            ip(f"link set {node} down")
            time.sleep(chance.choice([0.3, 1.5, 8.0] if rounds > 3 else [1.5]))
            ip(f"link set {node} up")
    wait_for_progress()
    running["controller"].kill()
    running["controller"].wait()
    assert start("controller", "finish").wait(120) == 0


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
