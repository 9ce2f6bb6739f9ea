"""A mob's shared task list. Each task is a document in the journal."""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, structs

from mobpack_runtime.agent.tools import CallContext, Tool, ToolError
from mobpack_runtime.agent.typed_tools import Arguments, typed_tool
from mobpack_runtime.engine.context import MobContext
from mobpack_runtime.engine.features import Feature
from mobpack_runtime.limits.tools import MAX_NOTE_CHARS, MAX_TASKS, MAX_TITLE_CHARS
from mobpack_runtime.store.journal import decode, encode
from mobpack_runtime.tools.builtins.paging import Offset, page_of_items

_GUIDANCE = """\
<skill name="task-workflow">
The team shares one task list. Use it for work of several steps, and look at `task_list` before \
you add to it. Set a task to `in_progress` before you start, which makes it yours, and to \
`completed` once it is done. Nobody is told of a change to the list.
</skill>"""

Status = Literal["pending", "in_progress", "completed", "canceled"]
Subject = Annotated[str, Meta(min_length=1, max_length=MAX_TITLE_CHARS)]
Description = Annotated[str, Meta(max_length=MAX_NOTE_CHARS)]


class Task(Struct, frozen=True, omit_defaults=True):
    id: int
    subject: str
    status: Status
    description: str = ""
    owner: str = ""
    blocked_by: tuple[int, ...] = ()  # only older tasks, so there is no cycle


class Create(Arguments, frozen=True):
    subject: Subject
    description: Description = ""
    blocked_by: list[int] = []


class OfTask(Arguments, frozen=True):
    id: int


class Update(OfTask, frozen=True):
    status: Status | None = None
    subject: Subject | None = None
    description: Description | None = None


class Filter(Arguments, frozen=True):
    status: Status | None = None
    offset: Offset = 0


_TASK = msgspec.json.Decoder(Task)


class TaskList(Feature):
    shared = True

    def __init__(self, mob: MobContext) -> None:
        self._profiles = mob.team.definition.profiles
        self._log = mob.log
        self._prefix = mob.log.prefix + "task/"
        self._tasks: dict[int, Task] = {}

    async def start(self) -> None:
        """Raises StoreError."""
        if not self._tasks:
            stored = await self._log.journal.store.scan(self._prefix)
            tasks = (decode(_TASK, data, key) for key, data in stored)
            self._tasks = {task.id: task for task in tasks}

    def guidance(self, role: str) -> str:
        tools = self._profiles[role].tools
        return _GUIDANCE if tools.builtins and not tools.workgraph else ""

    async def tools(self, role: str) -> Sequence[Tool]:
        if not self._profiles[role].tools.builtins:
            return ()
        return [
            typed_tool(self.task_create, Create),
            typed_tool(self.task_update, Update),
            typed_tool(self.task_get, OfTask, read_only=True),
            typed_tool(self.task_list, Filter, read_only=True),
        ]

    async def task_create(self, args: Create, call: CallContext) -> object:
        """Add a task to the team's list. `blocked_by` has the ids of those that must end first."""
        if len(self._tasks) >= MAX_TASKS:
            raise ToolError(f"the list is full at {MAX_TASKS} tasks", code="limit_reached")
        blockers = tuple(self._find(other).id for other in sorted({*args.blocked_by}))
        task = Task(
            id=len(self._tasks) + 1,
            subject=args.subject,
            status="pending",
            description=args.description,
            blocked_by=blockers,
        )
        return self._keep(task)

    async def task_update(self, args: Update, call: CallContext) -> object:
        """Change a task. `in_progress` takes it for you, and `pending` frees it for anyone."""
        task = self._find(args.id)
        changes = {name: v for name, v in structs.asdict(args).items() if v is not None}
        if args.status == "in_progress":
            if task.status == "in_progress" and task.owner != call.identity:
                raise ToolError(f"{task.owner} is working on task {task.id}", code="task_taken")
            if blockers := self._open_blockers(task):
                raise ToolError(f"task {task.id} waits for {list(blockers)}", code="task_blocked")
            changes["owner"] = call.identity
        elif args.status == "pending":
            changes["owner"] = ""
        return self._keep(structs.replace(task, **changes))

    async def task_get(self, args: OfTask, call: CallContext) -> object:
        """Get one task, with its description."""
        task = self._find(args.id)
        return structs.replace(task, blocked_by=self._open_blockers(task))

    async def task_list(self, args: Filter, call: CallContext) -> object:
        """List the team's tasks, oldest first."""
        tasks = [
            structs.replace(task, description="", blocked_by=self._open_blockers(task))
            for task in self._tasks.values()
            if args.status in (None, task.status)
        ]
        return page_of_items("tasks", tasks, args.offset)

    def _find(self, number: int) -> Task:
        if number not in self._tasks:
            raise ToolError(f"there is no task {number}", code="not_found")
        return self._tasks[number]

    def _open_blockers(self, task: Task) -> tuple[int, ...]:
        unfinished = ("pending", "in_progress")
        return tuple(other for other in task.blocked_by if self._tasks[other].status in unfinished)

    def _keep(self, task: Task) -> object:
        self._tasks[task.id] = task
        self._log.journal.put(f"{self._prefix}{task.id:08}", encode(task))
        return {"id": task.id, "status": task.status}
