"""How notes are compared with a query: by their words, or by their embeddings."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby, islice, pairwise

from research.agent.model import Model
from research.agent.sync import wait
from research.agent.tokens import estimate

QUERY_WORDS = 1000
PIECE_TOKENS = 400
"""The most tokens in one embedded piece of a note. Many embedding models refuse more than 512."""
_UNSPACED = re.compile(r"([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]+)")
"""The scripts in which spaces do not separate words: Thai, Lao, Japanese, Chinese and Korean."""


def indexed(text: str) -> str:
    """Return the text for FTS5 to index, with each character of an unspaced script as a word."""
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", unicodedata.normalize("NFKC", text))


def any_word(query: str) -> str:
    """Return an FTS5 query for any of the words. Each is quoted and has no punctuation, so none is an operator."""
    runs = groupby(unicodedata.normalize("NFKC", query), lambda char: unicodedata.category(char)[0] in "LMN")
    words = " ".join("".join(run) for is_word, run in runs if is_word)
    phrases: list[str] = []
    for number, part in enumerate(_UNSPACED.split(words.lower())):
        phrases += map(" ".join, pairwise(part)) if number % 2 and len(part) > 1 else part.split()
    return " OR ".join(f'"{phrase}"' for phrase in islice(dict.fromkeys(phrases), QUERY_WORDS))


def _pieces(text: str) -> list[str]:
    if estimate(text) <= PIECE_TOKENS:
        return [text] if text.strip() else []
    middle = text.rfind(" ", len(text) // 3, len(text) // 2) + 1 or len(text) // 2
    return _pieces(text[:middle]) + _pieces(text[middle:])


def embedded(texts: Sequence[str], embedder: Model) -> tuple[list[bytes], int]:
    """Return each text's unit vectors, one for each of its pieces, and the number of dimensions."""
    import numpy as np  # It is slow to import, and full-text search does without.

    pieces = [_pieces(text) for text in texts]
    vectors = np.array(wait(embedder.embed([piece for each in pieces for piece in each])))
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    parts = np.split(vectors.astype("<f4"), np.cumsum([len(each) for each in pieces[:-1]], dtype=int))
    return [part.tobytes() for part in parts], vectors.shape[1]


def closeness(query: bytes, notes: Sequence[bytes], length: int) -> list[float]:
    """Return the cosine of each note's closest piece, averaged over the query's pieces."""
    import numpy as np

    asked = np.frombuffer(query, "<f4").reshape(-1, length).mean(axis=0)
    cosines = np.frombuffer(b"".join(notes), "<f4").reshape(-1, length) @ asked
    starts = np.cumsum([0, *(len(note) // (4 * length) for note in notes[:-1])])
    return [float(best) for best in np.maximum.reduceat(cosines, starts)]
