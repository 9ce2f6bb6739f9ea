"""The weights that a site is given. The engine's own files are tested in a browser."""

import hashlib
from collections import defaultdict
from types import SimpleNamespace

import pytest

from mobpack import InputError
from mobpack.web.model_files import model_files
from mobpack_runtime.limits import web as limits

DOWNLOADS = SimpleNamespace(npm=lambda _: defaultdict(bytes))
CONTENT = b"GGUF" + bytes(range(96))


@pytest.mark.parametrize("model", ["local", "local/hf:maker/repo/small.gguf"])
def test_weights_from_the_hub_are_cut_into_pieces_with_hashes(hub, monkeypatch, model):
    monkeypatch.setenv("MOBPACK_LOCAL_MODEL", "hf:maker/repo/small.gguf")
    monkeypatch.setattr(limits, "WEIGHTS_PIECE_BYTES", 40)
    hub.files["maker/repo/small.gguf"] = CONTENT
    part = model_files(model, DOWNLOADS)
    (pieces,) = part.described.files
    contents = [part.weights[piece.path].read() for piece in pieces]
    assert contents == [CONTENT[:40], CONTENT[40:80], CONTENT[80:]]
    assert [piece.sha256 for piece in pieces] == [hashlib.sha256(c).hexdigest() for c in contents]
    assert b"maker/repo" in part.licenses


@pytest.mark.parametrize(("size", "tokens"), [(10, 8_192), (11, 4_096), (20, 4_096), (21, 0)])
def test_large_weights_leave_less_context_without_a_gpu(tmp_path, monkeypatch, size, tokens):
    monkeypatch.delenv("MOBPACK_LOCAL_CONTEXT")
    monkeypatch.setattr(limits, "LARGE_WEIGHTS_BYTES", 10)
    monkeypatch.setattr(limits, "MAX_WEIGHTS_WITHOUT_GPU_BYTES", 20)
    (tmp_path / "m.gguf").write_bytes(CONTENT[:size])
    part = model_files(f"local/{tmp_path}/m.gguf", DOWNLOADS)
    assert part.described.context_tokens == 8_192
    assert part.described.context_tokens_without_gpu == tokens
    assert bool(part.warnings) == (tokens == 0)


def test_a_model_in_several_files_needs_them_all(tmp_path):
    (first := tmp_path / "m-00001-of-00002.gguf").write_bytes(CONTENT)
    with pytest.raises(InputError, match=r"m-00002-of-00002\.gguf is not beside it"):
        model_files(f"local/{first}", DOWNLOADS)
