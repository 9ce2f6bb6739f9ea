"""From a Chat Completions request to the input of a run."""

import base64
import mimetypes
from collections.abc import Container, Mapping
from pathlib import PurePosixPath
from typing import Any, Literal

import msgspec
from msgspec import Struct

from mobpack_runtime.errors import InputError
from mobpack_runtime.runs.planning import choose_flow
from mobpack_runtime.team import Team
from mobpack_runtime.team.definition.param_reads import ANY_PARAM, params_read

Json = dict[str, Any]


class TextPart(Struct, tag="text"):
    text: str


class RefusalPart(Struct, tag="refusal"):
    refusal: str


class ImageUrl(Struct):
    url: str


class ImagePart(Struct, tag="image_url"):
    image_url: ImageUrl


class FileData(Struct):
    file_data: str
    filename: str | None = None


class FilePart(Struct, tag="file"):
    file: FileData


Part = TextPart | RefusalPart | ImagePart | FilePart


class ChatMessage(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Part] | None = None

    @property
    def parts(self) -> list[Part]:
        return [TextPart(self.content)] if isinstance(self.content, str) else self.content or []

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, TextPart))


class StreamOptions(Struct):
    include_usage: bool | None = None


class ResponseFormat(Struct):
    type: str


class ChatRequest(Struct):
    """Settings such as `temperature` are the team's own, so those of a request are passed over."""

    model: str
    messages: list[ChatMessage]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: int | None = None
    tool_choice: str | Json | None = None
    response_format: ResponseFormat | None = None


def invalid(param: str | None, message: str) -> InputError:
    return InputError(message, code="invalid_params", param=param)


def read_request(body: bytes) -> ChatRequest:
    """Raises InputError, also for what asks for an answer that a team cannot give."""
    try:
        request = msgspec.json.decode(body, type=ChatRequest)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise invalid(None, str(error)) from None
    if not request.messages or request.messages[-1].role != "user":
        raise invalid("messages", "the last message must be the user's")
    if request.n not in (None, 1):
        raise invalid("n", "a team gives one answer; leave out n")
    if request.tool_choice not in (None, "auto", "none"):
        raise invalid("tool_choice", "a team calls only its own tools; leave out tool_choice")
    if request.response_format is not None and request.response_format.type != "text":
        raise invalid("response_format", "a team's answer has the team's own format; leave it out")
    return request


def models_of(team: Team) -> dict[str, str | None]:
    """Each name that a client may give, with its flow. None is the team's default."""
    flows = team.definition.flows
    names: dict[str, str | None] = {team.name: None} if team.default_flow or not flows else {}
    return names | {f"{team.name}/{flow}": flow for flow in flows if flow != team.default_flow}


def flow_of(team: Team, model: str) -> str | None:
    """None for a conversation. Raises InputError."""
    models = models_of(team)
    if team.default_flow and model == f"{team.name}/{team.default_flow}":
        return team.default_flow
    if model not in models:
        message = f"there is no model {model[:80]!a}; the models are {', '.join(models)}"
        raise InputError(message, code="model_not_found", param="model")
    return choose_flow(team, models[model])


def run_params(team: Team, request: ChatRequest) -> Json:
    """The parameters of `run/start`. Raises InputError."""
    flow = flow_of(team, request.model)
    return {
        "flow": flow,
        "params": _input(team, flow, request.messages),
        "files": _files(team, request.messages),
    }


def _input(team: Team, flow: str | None, messages: list[ChatMessage]) -> Json:
    names = _text_inputs(team, flow)
    if len(names) <= 1:
        return {name: _with_history(messages) for name in names}
    try:
        return msgspec.json.decode(messages[-1].text, type=Json)
    except (msgspec.DecodeError, RecursionError):
        wanted = ", ".join(names)
        raise invalid("messages", f"send this team a JSON object with: {wanted}") from None


def _text_inputs(team: Team, flow: str | None) -> list[str]:
    """Those that the message must fill. If there is only one, the message's text is its value."""
    files = team.extension.file_inputs
    if (schema := team.input_schema) is not None:
        names = [name for name in schema.get("properties", {}) if name not in files]
        required = [name for name in schema.get("required", ()) if name not in files]
        return required or (["prompt"] if "prompt" in names else names)
    if flow is None:
        return ["prompt"]
    read = params_read(team.definition.flows[flow], team.extension.flow(flow))
    return [name for name in read if name != ANY_PARAM] or ["prompt"]


def _with_history(messages: list[ChatMessage]) -> str:
    """Each request gets fresh members, so what was said before comes with its prompt.

    A client's system message is text in there like any other, and never a member's instructions.
    """
    *earlier, last = messages
    turns = [f"<{each.role}>\n{each.text}\n</{each.role}>" for each in earlier if each.text]
    if not turns:
        return last.text
    return "The conversation so far:\n" + "\n".join(turns) + f"\n\nThe user says:\n\n{last.text}"


def _files(team: Team, messages: list[ChatMessage]) -> Json:
    """A file goes to the input that it is named after, and the others fill the inputs in order.

    Where an input takes one file, a later message replaces it. Too many in one message are
    refused by the run, so none is dropped.
    """
    inputs: Mapping[str, str] = team.extension.file_inputs or {"files": "several"}
    given: dict[str, list[Json]] = {}
    for message in messages:
        files = [_file_of(part) for part in message.parts if isinstance(part, ImagePart | FilePart)]
        for name, placed in _placed(files, inputs, filled=given).items():
            if inputs[name] == "several":
                given.setdefault(name, []).extend(placed)
            else:
                given[name] = placed
    return given


def _placed(
    files: list[Json], inputs: Mapping[str, str], filled: Container[str]
) -> dict[str, list[Json]]:
    """One message's files by input. They start again at the first if too few are still empty."""
    by_folded_name = {name.casefold(): name for name in inputs}
    placed: dict[str, list[Json]] = {}
    others = []
    for file in files:
        if name := by_folded_name.get(PurePosixPath(file["name"]).stem.casefold()):
            placed.setdefault(name, []).append(file)
        else:
            others.append(file)
    free = [name for name in inputs if name not in placed or inputs[name] == "several"]
    with_room = [name for name in free if name not in filled or inputs[name] == "several"]
    has_room = len(with_room) >= len(others) or "several" in map(inputs.get, with_room)
    targets = with_room if has_room else free or list(inputs)
    for file in others:
        placed.setdefault(targets[0], []).append(file)
        if inputs[targets[0]] == "one" and len(targets) > 1:
            del targets[0]
    return placed


def _file_of(part: ImagePart | FilePart) -> Json:
    is_image = isinstance(part, ImagePart)
    content = part.image_url.url if isinstance(part, ImagePart) else part.file.file_data
    head, _, data = content.rpartition(",")
    try:
        if (head or is_image) and not (head.startswith("data:") and head.endswith(";base64")):
            raise ValueError
        base64.b64decode(data, validate=True)
    except ValueError:
        problem = "send a file or image as a base64 data: URL; the server fetches nothing"
        raise invalid("messages", problem) from None
    if isinstance(part, FilePart) and part.file.filename:
        return {"name": part.file.filename, "data": data}
    media_type = head.removeprefix("data:").partition(";")[0]
    suffix = mimetypes.guess_extension(media_type) or ""
    return {"name": ("image" if is_image else "file") + suffix, "data": data}
