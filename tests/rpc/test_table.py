"""What the table promises to the surfaces that are derived from it."""

import re
import subprocess
import sys

import msgspec

from mobpack_runtime.rpc import Connection
from mobpack_runtime.rpc.table import all_methods
from mobpack_runtime.team import describe_team
from tests.scenarios.world import World, flow_team, step

FIND_EACH_FIRST = """
import os, sys
from mobpack_runtime.rpc.table import find_method
for name in sys.argv[1:]:
    if os.fork() == 0:
        if find_method(name) is None:
            os.write(1, name.encode())
        os._exit(0)
    os.wait()
"""
LOADED_BY_A_RUN = """
import sys
from mobpack_runtime.rpc.table import find_method
for name in "pack/info", "run/start", "stream/next", "mob/members", "mob/send", "approval/list":
    find_method(name)
print(*sys.modules)
"""


def python(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_each_method_is_found_when_it_is_the_first_to_be_called():
    one_of_each_module = {
        (name.partition("/")[0], method.handler.__module__): name
        for name, method in all_methods().items()
    }
    assert python(FIND_EACH_FIRST, *one_of_each_module.values()) == ""


def test_a_plain_run_imports_only_its_own_groups():
    loaded = {name.removeprefix("mobpack_runtime.") for name in python(LOADED_BY_A_RUN).split()}
    assert "rpc.streams" in loaded
    assert not loaded & {"rpc.wiring", "rpc.lookups", "rpc.provisioning", "state.public_events"}


def test_a_method_that_names_a_mob_or_a_run_is_checked_for_reach():
    needs = {"mob": "mob_id", "run": "run_id", "new_mob": "name", "new_run": "mob"}
    for name, method in all_methods().items():
        fields = method.params.__struct_fields__
        if {"mob_id", "run_id"} & {*fields}:
            assert method.acts_on in ("mob", "run"), name
        if method.acts_on in needs:
            assert needs[method.acts_on] in fields, name


def test_each_route_is_one_methods_and_names_its_parameters():
    routed = [method for method in all_methods().values() if method.rest]
    assert len({method.rest for method in routed}) == len(routed)
    for method in routed:
        assert {*re.findall(r"{(\w+)}", method.rest)} <= {*method.params.__struct_fields__}


async def test_the_type_of_pack_info_drops_nothing():
    world = World()
    mob = await world.open(flow_team({"a": step(), "b": step(depends_on=["a"])}))
    info = await Connection(world.runtime, mob.team).call("pack/info")
    assert msgspec.json.encode(info) == msgspec.json.encode(describe_team(mob.team))
    await world.stop()
