import psutil


def write_team(folder, model="local"):
    """Two members, each of which says a few words."""
    folder.mkdir(exist_ok=True)
    member = f"""
model = "{model}"
instructions = "Answer in one short sentence."
provider_params = {{ temperature = 0 }}"""
    (folder / "mobpack.toml").write_text(f"""
[mobpack]
name = "pair"
version = "1"

[profiles.one]{member}

[profiles.two]{member}

[flows.main.steps.first]
role = "one"
message = "What is the capital of Italy?"

[flows.main.steps.second]
role = "two"
depends_on = ["first"]
message = "{{{{ params.prompt }}}}"
""")
    return folder


def children_running(module, parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if is_alive(child) and module in child.cmdline()]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
