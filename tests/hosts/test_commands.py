import stat

from tests.cli.commands import background, mobpack, mobpack_json, signed_pack
from tests.model_server import ModelServer, echo


def test_a_signed_pack_runs_on_a_host_with_the_hosts_own_trust_and_keys(tmp_path, nats_url):
    pack, key = signed_pack(tmp_path)
    descriptor, elsewhere = tmp_path / "host.json", {"MOBPACK_HOME": str(tmp_path / "elsewhere")}
    run = "run", pack, "--key", key, "--hosts", "--prompt", "hello"
    assert "no host is bound" in mobpack(*run, status=2).stderr
    with ModelServer(echo) as server:
        command = "host", "--nats", nats_url, "--descriptor-out", descriptor
        with background(*command, env=elsewhere) as host:
            try:
                assert "is ready" in host.stderr.readline()
                assert stat.S_IMODE(descriptor.stat().st_mode) == 0o600
                host_id = mobpack("hosts", "bind", descriptor).stdout.strip()
                assert "reachable" in mobpack("hosts", "list").stdout
                assert f"host {host_id}: pack" in mobpack(*run, status=3).stderr
            finally:
                host.terminate()
        mobpack("trust", "add", key, env=elsewhere)
        with background(*command, env=elsewhere | server.env) as host:
            try:
                assert "is serving" in host.stderr.readline()
                report = mobpack_json(*run)
                assert (report["status"], len(server.requests)) == ("completed", 2)
                assert report["accounting"]["usage_total"]["total_tokens"] == 30
                mobpack("hosts", "revoke", host_id)
                assert host.wait(20) == 1
            finally:
                host.kill()
    assert mobpack_json("hosts", "list") == []
