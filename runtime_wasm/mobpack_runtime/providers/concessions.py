"""Other ways to put a request that a server has refused.

Models differ in what they take, and new ones come faster than a table of them could follow. So the
server's complaint chooses the next try.
"""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from mobpack_runtime.limits.models import MAX_OFFERED_TOOLS
from mobpack_runtime.providers.codec import IS_OLLAMA, Dialect, Target
from mobpack_runtime.providers.failures import Failure
from mobpack_runtime.providers.model import ModelRequest

_SCHEMA = r"response.?format|output.?(config|format)|json.?schema|mime.?type|text\.format|grammar"
_STALE_THINKING = r"signature|encrypted.content|block_binding"
_REASONING = r"reasoning(?!_content)|thinking|effort|'(none|minimal|low)'"
_TOO_MANY_TOOLS = r"(?=.*(tools|function.?declarations)).*(too long|too many|maximum|at most)"


def concessions(target: Target, request: ModelRequest, failure: Failure) -> Iterator[Target]:
    """The likeliest first. One that would send the same request again is of no use."""
    if failure.code == IS_OLLAMA:
        yield replace(target, dialect=replace(target.dialect, uses_ollama_api=True))
    is_ollama = target.provider == "ollama" or target.dialect.uses_ollama_api
    if failure.code == "context_overflow" and is_ollama:
        from mobpack_runtime.providers.ollama import larger_context

        size = larger_context(request, target.dialect.context_tokens)
        yield replace(target, dialect=replace(target.dialect, context_tokens=size))
    if failure.code != "bad_request":
        return
    complaint = " ".join(str(failure).lower().split())
    if re.search(_STALE_THINKING, complaint):
        if "block_binding" in complaint:
            yield replace(target, dialect=replace(target.dialect, binds_thinking=True))
        yield replace(target, takes_old_thinking=False)
    if request.output_schema is not None and re.search(_SCHEMA, complaint):
        yield replace(target, takes_schemas=False)
    for dialect in _dialects(target.dialect, complaint):
        yield replace(target, dialect=dialect)


def _dialects(dialect: Dialect, complaint: str) -> Iterator[Dialect]:
    if "v1/responses" in complaint:
        yield replace(dialect, wants_responses=True)
    if re.match(_TOO_MANY_TOOLS, complaint):
        yield replace(dialect, max_tools=MAX_OFFERED_TOOLS)
    if re.search("max_(completion_)?tokens", complaint) and re.search(
        "extra|unsupported|unknown|unrecognized", complaint
    ):
        yield replace(dialect, has_other_limit_name=True)
    if "stream_options" in complaint:
        yield replace(dialect, takes_stream_options=False)
    if "summar" in complaint:
        yield replace(dialect, gives_summaries=False)
    if re.search(_REASONING, complaint):
        yield replace(dialect, refused_efforts=dialect.refused_efforts + 1)
