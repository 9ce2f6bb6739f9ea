"""The process in which llama.cpp serves one model. A crash in it leaves mobpack running."""

import sys
import threading

from msgspec import Struct

from mobpack.local.children import Parent

_PROMPT_CACHE_MIB = 512  # its own default is all of a small laptop's memory
_ERRORS_ONLY = 1


class EngineOrder(Struct, frozen=True, kw_only=True):
    weights: str
    key: str
    context_tokens: int
    threads: int | None


def main() -> None:
    parent = Parent()
    order = parent.order(EngineOrder)
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = order.weights
    params.model_alias = {"local"}
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [order.key]
    params.ui = False
    params.endpoint_slots = False
    params.offline = True
    params.verbosity = _ERRORS_ONLY
    params.n_ctx = order.context_tokens
    params.n_parallel = 1  # calls at once would share the context, and overflow one another's
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    if order.threads:
        params.cpuparams.n_threads = order.threads
        params.cpuparams_batch.n_threads = order.threads
    try:
        server = xllamacpp.Server(params)
    except RuntimeError as error:
        sys.exit(str(error))
    parent.report(server.listening_address)
    threading.Event().wait()


if __name__ == "__main__":
    main()
