"""Folders in the Agent Skills layout."""

GUIDE = "# Forms\n\nSign on page 2.\n"


def skill(name, *, under="skills/", fields="", files=None):
    text = (
        f"---\nname: {name}\ndescription: >\n  Handles {name}.\n  Use it often.\n{fields}---\n\n"
        f"Steps for {name}.\n"
    )
    return {f"{under}{name}/{p}": data for p, data in {"SKILL.md": text, **(files or {})}.items()}


def many(names="abcd"):
    """A profile's `skills`, and their files."""
    files = {}
    for name in names:
        files |= skill(name, files={"references/forms.md": GUIDE})
    return f"skills = {[f'skills/{name}' for name in names]}\n", files
