"""How well search ranks, beside bm25s with its stemmer and stop words, on the CISI collection.

Each abstract is a file that starts with its title. The odd queries are for tuning, and the even
ones for reporting. The relevance judgements are those of the collection's authors.
"""

import asyncio
import math
import re
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

import bm25s
import Stemmer

from mobpack.packs.building import build
from mobpack.platform.pack_reading import NativePlatform
from mobpack_runtime.pack import MemorySource, open_pack
from mobpack_runtime.tools.builtins.assets import Assets, SearchAssets
from mobpack_signing.trust import TrustPolicy
from tests.outside_data import OUTSIDE_DATA

CISI = OUTSIDE_DATA / "documents" / "cisi"
DEPTH = 8
TEAM = """\
[mobpack]
name = "kb"
version = "1"
[profiles.w]
model = "rehearsal"
tools.builtins = true
"""


def records(name):
    """Each record's fields by their letters, by its number."""
    found = {}
    for record in re.split(r"^\.I ", (CISI / name).read_text(), flags=re.MULTILINE)[1:]:
        number, *fields = re.split(r"^\.([A-Z]) *$", record, flags=re.MULTILINE)
        texts = (" ".join(text.split()) for text in fields[1::2])
        found[int(number)] = dict(zip(fields[::2], texts, strict=True))
    return found


def ndcg(ranked, relevant):
    gain = sum(1 / math.log2(at + 2) for at, each in enumerate(ranked) if each in relevant)
    return gain / sum(1 / math.log2(at + 2) for at in range(min(DEPTH, len(relevant))))


async def ours(texts, queries, suffix):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "team"
        (folder / "assets").mkdir(parents=True)
        (folder / "mobpack.toml").write_text(TEAM)
        for number, text in texts.items():
            (folder / "assets" / f"d{number}{suffix}").write_text(text)
        data = Path(build(folder, folder.with_name("pack")).path).read_bytes()
    pack = await open_pack(MemorySource(data), TrustPolicy(), NativePlatform(), from_folder=True)
    assets = Assets(pack, 100_000)
    ranked = {}
    for number, query in queries.items():
        found = await assets.search_assets(SearchAssets(query), None)
        documents = (int(Path(hit["path"]).stem[1:]) for hit in found["hits"])
        ranked[number] = list(dict.fromkeys(documents))
    return ranked


def peer(texts, queries):
    def tokens(some):
        stemmer = Stemmer.Stemmer("english")
        return bm25s.tokenize(list(some), stopwords="en", stemmer=stemmer, show_progress=False)

    retriever = bm25s.BM25(corpus=list(texts))
    retriever.index(tokens(texts.values()), show_progress=False)
    found, _ = retriever.retrieve(tokens(queries.values()), k=DEPTH, show_progress=False)
    return dict(zip(queries, found.tolist(), strict=True))


def main():
    relevant = defaultdict(set)
    for line in (CISI / "CISI.REL").read_text().splitlines():
        query, document = map(int, line.split()[:2])
        relevant[query].add(document)
    queries = {n: fields["W"] for n, fields in records("CISI.QRY").items() if n in relevant}
    plain = {n: f"{fields['T']}\n\n{fields['W']}\n" for n, fields in records("CISI.ALL").items()}
    theirs = peer(plain, queries)
    print(f"{'nDCG@8':10} {'queries':12} {'mobpack':>8} {'bm25s':>6} {'ratio':>6}  difference")
    for suffix, mark in (".md", "# "), (".txt", ""):
        ranked = asyncio.run(ours({n: mark + text for n, text in plain.items()}, queries, suffix))
        for label, remainder in ("tuning", 1), ("held out", 0):
            chosen = [number for number in queries if number % 2 == remainder]
            we = [ndcg(ranked[number], relevant[number]) for number in chosen]
            they = [ndcg(theirs[number], relevant[number]) for number in chosen]
            gaps = [a - b for a, b in zip(we, they, strict=True)]
            error = statistics.stdev(gaps) / math.sqrt(len(gaps))
            print(
                f"{suffix:10} {len(chosen)} {label:9} {statistics.mean(we):8.3f}"
                f" {statistics.mean(they):6.3f} {sum(we) / sum(they):6.2f}"
                f"  {statistics.mean(gaps):+.3f} ± {error:.3f} (standard error)"
            )


if __name__ == "__main__":
    main()
