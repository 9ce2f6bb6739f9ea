from click.testing import CliRunner

import mobpack
from mobpack.cli import main
from mobpack.confinement import sandbox
from tests.confinement.helpers import kit
from tests.tools.helpers import source


def test_inspect_says_what_this_machine_enforces(tmp_path, monkeypatch):
    settings = 'tools.shell = true\ntools.mcp_servers = [{ name = "s", command = "sh" }]'
    teams = kit(tmp_path), source(tmp_path / "other", settings)

    def mechanisms():
        found = [mobpack.inspect(team)["confinement"] for team in teams]
        return {power: how["mechanism"] for each in found for power, how in each.items()}

    assert mechanisms() == dict.fromkeys(["python", "shell", "mcp:s"], "linux")
    monkeypatch.setattr(sandbox, "obstacle", lambda: "no mechanism")
    assert mechanisms() == {"python": "deno", "shell": None, "mcp:s": None}
    shown = CliRunner().invoke(main, ["inspect", str(teams[1])]).output
    assert "shell: refused without shell:unconfined (no mechanism)" in shown
