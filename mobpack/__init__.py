"""Pack a team of LLM agents into one signed file, and run it.

    report = mobpack.run("team.mobpack", "Checkout errors doubled", model="openai/gpt-5.5")
    print(report.result)

`__init__.pyi` lists the public names. Each is imported on first use, so that `import mobpack` and
the CLI start quickly.
"""

from functools import cache
from importlib import import_module


@cache
def _exports() -> dict[str, str]:
    with open(__file__.rpartition(".")[0] + ".pyi", encoding="utf-8") as stub:  # noqa: PTH123
        imports = [line.split() for line in stub if line.startswith("from ")]
    return {words[3]: words[1] for words in imports}


def __getattr__(name: str) -> object:
    if name == "__all__":
        return sorted(_exports())
    if name not in _exports():
        raise AttributeError(f"module 'mobpack' has no attribute '{name}'")
    return getattr(import_module(_exports()[name]), name)


def __dir__() -> list[str]:
    return sorted(_exports())
