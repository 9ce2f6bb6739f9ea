"""What each key of mobpack.toml means, for editors and for the reference.

Tables go by the names of the types that read them. The words stand apart from those types, most
of which a page downloads.
"""

_IGNORED = "Meerkat's; it is accepted and has no effect."
_ORCHESTRATOR = "The profile that gets the prompt when there is no flow."
_ID = (
    "Names the team in stores and peer names. By default it is made from the name, with a "
    "checksum if that is not ASCII."
)
_NO_IMAGES = "Meerkat's. A team that generates images builds, and does not run."
_NO_EXTERNAL = "Meerkat's. A team with `external` members builds, and does not run."

TABLE_HEADINGS = {
    "MobpackToml": "The top level",
    "PackTable": "[mobpack]",
    "ProfileTable": "[profiles.NAME]",
    "ToolsTable": "[profiles.NAME.tools]",
    "McpServer": "[[profiles.NAME.tools.mcp_servers]]",
    "ProviderParams": "[profiles.NAME.provider_params]",
    "FlowTable": "[flows.NAME]",
    "StepTable": "[flows.NAME.steps.ID]",
    "LoopTable": "[flows.NAME.loops.ID]",
    "ToolTable": "[tools.NAME]",
    "Budget": "[budget]",
    "Compaction": "[compaction]",
    "Wiring": "[wiring]",
    "FlowLimits": "[limits]",
    "Supervisor": "[supervisor]",
    "Topology": "[topology]",
    "SpawnPolicy": "[spawn_policy]",
    "CustomModel": "[models.ID]",
}

MEANINGS = {
    "MobpackToml": {
        "mobpack": "The pack's name and version, and what else goes into it.",
        "input_schema": "A JSON Schema for a run's parameters, `prompt` among them: a table, or "
        'the path of a file. A property with `format = "file"` takes a file.',
        "profiles": "The roles. A name has ASCII letters, digits, `_` and `-`, and starts with a "
        "letter or `_`.",
        "flows": "A run uses the flow that it names, else `main`, else the only one.",
        "tools": "The pack's Python tools.",
        "skills": 'Named prompts: `source = "inline"` with `content`, or `source = "path"` with '
        "`path`.",
        "budget": "What one run may spend. It can only lower the operator's limits.",
        "compaction": "When and how a long conversation is summarised.",
        "wiring": "Who may write to whom.",
        "limits": "Limits on flows.",
        "supervisor": "Who is told when steps keep failing.",
        "topology": "Which roles the orchestrator may give steps to.",
        "spawn_policy": "Members that start when work comes for them.",
        "models": "Facts about models, by id.",
        "requires": "`capabilities` that the runtime must have, as in Meerkat's manifest.",
        "orchestrator": _ORCHESTRATOR,
        "id": _ID,
        "backend": _NO_EXTERNAL,
        "image_generation_provider": _NO_IMAGES,
        "event_router": _IGNORED,
    },
    "PackTable": {
        "name": "Free text.",
        "version": "Free text.",
        "description": "What the team does. Its page opens with this.",
        "orchestrator": _ORCHESTRATOR,
        "include": "More files to pack, as .gitignore patterns. `assets/` and the files that the "
        "team names are always packed.",
        "dependencies": "Packages for the Python tools, such as `numpy>=2`.",
        "id": _ID,
    },
    "ProfileTable": {
        "model": "PROVIDER/MODEL, such as `openai/gpt-5.5`, or `local`.",
        "skills": "Prompt files, skill folders or names in [skills], joined in order into the "
        "system prompt.",
        "instructions": "Prompt text, which follows the skills.",
        "count": "How many members a run starts. Several are named NAME-1, NAME-2 and so on.",
        "tools": "What its members may use.",
        "peer_description": "What its peers are told about it.",
        "provider_params": "Settings for its model.",
        "output_schema": "A JSON Schema that each of its turns must fit.",
        "auto_compact_threshold": "Overrides the one in [compaction].",
        "external_addressable": "Whether outside callers may send it work.",
        "runtime_mode": "A peer's message wakes an `autonomous_host`, and waits for the next turn "
        "of one that is `turn_driven`. A run sets this for the members that it starts.",
        "resume_overrides": "A stored member keeps a model that was chosen for it when it was "
        "spawned. List `model` or `provider` here, and it takes the profile's model when its "
        "session is resumed. It always takes the profile's `provider_params`.",
        "max_inline_peer_notifications": "A member with more peers than this is not told who "
        "joins or leaves. It is 50 if unset; 0 never tells, and -1 always does.",
        "provider": "Meerkat's way to name the provider of a bare model name.",
        "backend": _NO_EXTERNAL,
        "image_generation_provider": _NO_IMAGES,
        "self_hosted_server_id": _IGNORED,
    },
    "ToolsTable": {
        "comms": "`peers`, `send_message`, `reply_to_peer`, `send_request` and `send_response`.",
        "files": "`list_files`, `read_file`, `search_files` and `write_file`, for the run's files.",
        "ask": "`ask_user`, which puts a question to a person.",
        "python": "Names in [tools]. They need the power `python`.",
        "builtins": "The time, a task list, and search in the pack's `assets/`.",
        "memory": "Private notes.",
        "mob": "Tools that spawn, wire and retire members.",
        "workgraph": "The WorkGraph's tools.",
        "schedule": "Tools that make schedules.",
        "shell": "Commands. They need the power `shell`.",
        "mcp_servers": "The pack's own MCP servers. Each needs the power `mcp:NAME`.",
        "mcp": "A choice among the operator's MCP servers. If empty, it has all that are granted.",
        "read_only": "Every tool that is not read-only answers `access_denied`.",
        "rust_bundles": "Sets of tools that the host program passes in `Hooks.tool_bundles`.",
        "image_generation": _NO_IMAGES,
    },
    "McpServer": {
        "name": "The tool `search` of the server `wiki` becomes `mcp__wiki__search`.",
        "command": "A program that speaks MCP on its standard input and output.",
        "args": "Its arguments.",
        "env": "Its variables, beside `PATH`, `HOME` and the like.",
        "network": "The hosts that it may reach. Each is the power `net:HOST`.",
        "url": "A server to call, in place of a command.",
        "headers": "Sent to that server. Here and above, `${NAME}` is the power `secret:NAME`.",
        "transport": "`streamable-http` if unset.",
        "connect_timeout_secs": "60 if unset, and 600 at most.",
    },
    "ProviderParams": {
        "temperature": "Sent only if set. Many reasoning models refuse it.",
        "top_p": "Likewise.",
        "max_output_tokens": "A reply that reaches it fails its turn. Anthropic requires a value, "
        "and otherwise gets 16,384 plus any thinking budget.",
        "reasoning": "`emit` asks for thinking and shows it, `silent` hides it, and `off` asks for "
        "as little as the model allows.",
        "thinking_budget_tokens": "For Claude and Gemini. Claude models after 4.6 get adaptive "
        "thinking instead.",
        "provider_tag": "One vendor's own settings, with its name as `provider`. They are left "
        "out when another vendor's model runs.",
    },
    "FlowTable": {
        "description": "What the flow does, for people and MCP clients.",
        "result": "The step whose output is the run's result; in a loop, its newest, and in a "
        "branch, the winner's. By default it is the only step that nothing depends on. If there "
        'are several, the result is `{"steps": outputs}`.',
        "steps": "Each starts once those that it depends on are done.",
        "loops": "Steps that repeat.",
        "root": "Meerkat's frames, in place of `loops`.",
    },
    "StepTable": {
        "role": "The profile whose members get the message. A step has one of `role`, `tool` and "
        "`ask`.",
        "message": "A template, or a list of `text`, `image` and `file` blocks.",
        "tool": "A name in [tools], which is called with no model.",
        "arguments": "The tool's arguments. A value that is one placeholder keeps its JSON type.",
        "ask": "A template, which is put to a person as a question.",
        "for_each": "The path of a list. The step runs once for each item, and yields a list.",
        "concurrency": "How many items at once: 8 if unset, at most 1,024, and for code 16.",
        "depends_on": "Steps or loops to wait for. This passes no output.",
        "depends_on_mode": "With `any`, as after a branch, one of them is enough.",
        "schema": "A JSON Schema for each reply or answer, as a path or a table. The model sees "
        "it, and the output is JSON.",
        "condition": "The step is skipped unless this holds, such as `steps.check.score > 7`.",
        "branch": "Of the steps in one branch, the first to complete wins. Each needs a condition "
        "and the same dependencies.",
        "dispatch_mode": "Whether one member of the role answers or all do. By default its "
        "`count` decides.",
        "collection_policy": 'How many must succeed: `{ type = "all" }`, `{ type = "any" }` or '
        '`{ type = "quorum", n = 2 }`.',
        "timeout_ms": "For each attempt. If unset, the run's `step_seconds` holds.",
        "failure_policy": "With `continue`, this step's failure does not fail the run.",
        "allowed_tools": "The member has only these tools in this step.",
        "blocked_tools": "The member lacks these tools in this step.",
        "output_format": "By default it is `json` if there is a schema.",
        "expected_schema_ref": "Meerkat's check of the step's whole output: a path, or JSON in a "
        "string.",
    },
    "LoopTable": {
        "steps": "The steps to repeat. List another loop to nest it.",
        "until": "A condition, tested after each iteration.",
        "max_iterations": "The loop fails if `until` is still false after this many.",
        "depends_on": "As for a step. The loop also waits for what its steps need from outside.",
        "depends_on_mode": "As for a step.",
        "failure_policy": "As for a step.",
    },
    "ToolTable": {
        "function": "FILE:NAME of a typed `def` or `async def` at the top level of that file, "
        "such as `tools/logs.py:search`.",
        "read_only": "It changes nothing. So it is repeated after a crash, and a read-only "
        "profile may call it.",
        "idempotent": "A second call with the same `call_key` does no harm, so it is repeated "
        "after a crash.",
        "approval": "Each call waits for a person.",
        "timeout_ms": "For one call, up to an hour. The step's own timeout still holds.",
        "network": "The hosts that it may reach. Each is the power `net:HOST`.",
        "secrets": "The environment variables that it gets. Each is the power `secret:NAME`.",
    },
    "Budget": {
        "max_tokens": "Of all model calls together.",
        "max_cost_usd": "In US dollars, by the price table.",
        "max_tool_calls": "Of all members together.",
        "max_duration_secs": "Time that is spent waiting for a person does not count.",
    },
    "Compaction": {
        "auto_compact_threshold": "In tokens. If unset, it is 80% of a declared `context_window`, "
        "or else 100,000.",
        "recent_turn_budget": "How many of the latest turns stay whole; 4 if unset.",
        "max_summary_tokens": "4,096 if unset.",
        "min_turns_between_compactions": "3 if unset.",
    },
    "Wiring": {
        "auto_wire_orchestrator": "Joins the orchestrator to every member.",
        "role_wiring": 'Each `{ a = "x", b = "y" }` joins two roles, or the members of one role.',
    },
    "FlowLimits": {
        "max_flow_duration_ms": "The run fails after this long.",
        "max_step_retries": "How often a failed turn or bad JSON is tried again. A timeout is not.",
        "max_active_nodes": "How many steps may be under way at once.",
        "max_active_frames": "How many iterations of loops may be under way at once.",
        "max_frame_depth": "How deep loops may nest.",
        "cancel_grace_timeout_ms": "How long a stopped run waits for its turns; 5 s at most.",
        "max_orphaned_turns": _IGNORED,
    },
    "Supervisor": {
        "role": "The profile that is told.",
        "escalation_threshold": "How many steps must fail in a row.",
        "escalation_turn_timeout_ms": "How long it has to answer.",
    },
    "Topology": {
        "mode": "A `strict` refusal ends the run, and an `advisory` one is only recorded.",
        "rules": "Each has `from_role`, `to_role` and `allowed`. `*` is any role, and the last "
        "match wins.",
    },
    "SpawnPolicy": {
        "mode": "With `auto`, work for an absent identity in `profile_map` starts that member.",
        "profile_map": "The profile of each such identity.",
    },
    "CustomModel": {
        "provider": "Who serves it.",
        "context_window": "In tokens. A conversation is compacted at 80% of it.",
        "max_output_tokens": "For one reply.",
        "display_name": _IGNORED,
        "vision": _IGNORED,
        "web_search": _IGNORED,
        "call_timeout_secs": _IGNORED,
    },
}
