"""How a member learns of its skill folders, loads one and reads its files."""

import unicodedata
from collections.abc import Sequence

from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.agent.typed_tools import Arguments, typed_tool
from mobpack_runtime.documents.extraction import text_as_written
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.limits.tools import MAX_SKILL_FILE_BYTES, NAMED_SKILL_FILES
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.layout import canonical_path
from mobpack_runtime.tools.builtins.paging import Offset, page_of_items, page_of_text


class LoadSkill(Arguments, frozen=True):
    name: str
    offset: Offset = 0


class ReadSkillFile(Arguments, frozen=True):
    skill: str
    path: str
    offset: Offset = 0


class _Skill:
    def __init__(self, team: Team, key: str) -> None:
        folder = team.extension.skills[key]
        self.name = folder.name
        self.description = " ".join(folder.description.split())
        self.instructions = team.skills[key]
        self.files: dict[str, str] = {}  # as the pack spells them, by their path in the folder
        prefix = f"{folder.path}/"
        for path in team.pack.files if team.pack else ():
            if (plain := unicodedata.normalize("NFC", path)).startswith(prefix):
                self.files[plain.removeprefix(prefix)] = path
        self.files.pop("SKILL.md", None)

    def note_on_files(self) -> str:
        if not self.files:
            return ""
        paths = sorted(self.files)
        named = ", ".join(paths[:NAMED_SKILL_FILES])
        if len(paths) > NAMED_SKILL_FILES:
            named += f", and {len(paths) - NAMED_SKILL_FILES} more"
        return f"The skill {self.name} has files, which `read_skill_file` reads: {named}"


class _RoleSkills:
    """The tools of one role, which know of no other role's skills."""

    def __init__(self, mob: MobContext, skills: list[_Skill], *, on_demand: bool) -> None:
        self._pack = mob.team.pack
        self._max_result_chars = mob.limits.max_tool_result_chars
        self._skills = {skill.name: skill for skill in skills}
        self._on_demand = on_demand
        self._last_read: dict[str, str] = {}  # so that each page does not parse the file again

    def tools(self) -> list[Tool]:
        tools = []
        if self._on_demand:
            tools.append(typed_tool(self.load_skill, LoadSkill, read_only=True))
        if any(skill.files for skill in self._skills.values()):
            tools.append(typed_tool(self.read_skill_file, ReadSkillFile, read_only=True))
        return tools

    def guidance(self) -> str:
        skills = self._skills.values()
        if not self._on_demand:
            return "\n".join(filter(None, [skill.note_on_files() for skill in skills]))
        rule = "You have these skills. Before a task that one fits, get it with `load_skill`."
        return "\n".join([rule, *(f"- {skill.name}: {skill.description}" for skill in skills)])

    async def load_skill(self, args: LoadSkill, call: CallContext) -> object:
        """Get the instructions of one of your skills, and then follow them."""
        skill = self._skill(args.name)
        text = "\n\n".join(filter(None, [skill.instructions, skill.note_on_files()]))
        return page_of_text(text or skill.description, args.offset, self._max_result_chars)

    async def read_skill_file(self, args: ReadSkillFile, call: CallContext) -> object:
        """Read a file of one of your skills, from a character offset. The path is relative to the
        skill, such as references/guide.md. A folder's path, or ".", lists its files."""
        skill = self._skill(args.skill)
        path = canonical_path(args.path.partition("#")[0]) or args.path
        if found := skill.files.get(args.path) or skill.files.get(path):
            return page_of_text(await self._text(found), args.offset, self._max_result_chars)
        if path == "SKILL.md":
            return page_of_text(skill.instructions, args.offset, self._max_result_chars)
        prefix = "" if path in ("", ".", "./") else f"{path}/"
        if listed := sorted(each for each in skill.files if each.startswith(prefix)):
            return page_of_items("files", listed, args.offset)
        raise ToolError(f'{skill.name} has no such file; the path "." lists them', code="not_found")

    def _skill(self, name: str) -> _Skill:
        if name not in self._skills:
            known = ", ".join(self._skills)
            raise ToolError(f"you have no such skill; yours are {known}", code="not_found")
        return self._skills[name]

    async def _text(self, path: str) -> str:
        """Raises MobpackError for what is too large or holds no text."""
        if path not in self._last_read:
            assert self._pack is not None  # or no skill would have files
            if self._pack.files[path].size > MAX_SKILL_FILE_BYTES:
                too_large = f"{path} has more than {MAX_SKILL_FILE_BYTES} bytes"
                raise ToolError(too_large, code="too_large")
            data = await self._pack.read(path)
            self._last_read = {path: text_as_written(path, data, max_chars=MAX_SKILL_FILE_BYTES)}
        return self._last_read[path]


class Skills(Feature):
    def __init__(self, mob: MobContext) -> None:
        team = mob.team
        skills = {key: _Skill(team, key) for key in team.extension.skills}
        self._by_role = {
            role: _RoleSkills(
                mob,
                [skills[key] for key in profile.skills if key in skills],
                on_demand=team.extension.profile(role).skills_on_demand,
            )
            for role, profile in team.definition.profiles.items()
        }

    async def tools(self, role: str) -> Sequence[Tool]:
        return self._by_role[role].tools()

    def guidance(self, role: str) -> str:
        return self._by_role[role].guidance()
