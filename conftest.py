"""Rules for every test: a private home, no provider keys, and no skips in CI."""

import os
import shutil
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.outside_data import OUTSIDE_DATA

IN_CI = bool(os.environ.get("CI"))
PROVIDER_PREFIXES = ("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_API_", "OLLAMA_", "OTEL_")
SETTING_PREFIXES = (*PROVIDER_PREFIXES, "MOBPACK_LOCAL_")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="run the long tests, and only those")


def pytest_configure():
    # A shell starts a background job with Ctrl-C ignored, and tests of Ctrl-C would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in [name for name in os.environ if name.startswith(SETTING_PREFIXES)]:
        del os.environ[name]


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        if item.get_closest_marker("outside_data") and not OUTSIDE_DATA.is_dir():
            return False
        if item.get_closest_marker("micromamba") and not (IN_CI or shutil.which("micromamba")):
            return False
        if item.get_closest_marker("wine") and not IN_CI:
            from e2e.wine import can_be_set_up

            if not can_be_set_up():
                return False
        return bool(item.get_closest_marker("soak")) == config.getoption("--soak")

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if IN_CI and report.skipped:
        report.outcome = "failed"
        report.longrepr = f"A skipped test fails in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("MOBPACK_HOME", str(folder))
    return folder
