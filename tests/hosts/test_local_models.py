import pytest

import mobpack
from mobpack_runtime.store.memory import MemoryStore
from mobpack_signing.trust import TrustPolicy
from tests.local.support import write_team


@pytest.mark.real_time
async def test_a_controller_names_no_file_on_a_host(nats_url, tmp_path):
    (tmp_path / "small.gguf").write_bytes(b"GGUF")
    trust = TrustPolicy(policy="permissive")
    pack = await mobpack.build_async(write_team(tmp_path / "team"), tmp_path / "pair.mobpack")
    settings = mobpack.Host(storage=MemoryStore(), trust=trust)
    async with mobpack.member_host(nats_url, settings) as host:
        async with mobpack.open_runtime(mobpack.Host()) as runtime:
            await runtime.setup.hosts.bind(host.descriptor)
        model = f"local/{tmp_path}/small.gguf"
        with pytest.warns(mobpack.PackWarning, match="not signed"):
            report = await mobpack.run_async(pack.path, "Go", model=model, hosts=True, trust=trust)
    assert "is not offered here" in report.error.message
