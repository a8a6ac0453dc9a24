"""From free text to terms, in any script. Stored vocabularies depend on these rules, so they must not change."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from sslgraph.core.executor import map_blocks

Unit = Literal["words", "letters"]

_BLOCK_ROWS = 16_384
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai to Hangul
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # accents and vowel signs, which \w lacks
_SYMBOLS = "$£¥€₹%!?\u2600-\u27bf\U0001f300-\U0001faff"
_PIECE = re.compile(rf"([{_UNSPACED}]+)|(\d+)|((?:[^\W\d_{_UNSPACED}]|[{_MARKS}])+|[{_SYMBOLS}])")


def count_terms(texts: pa.Array, unit: Unit, vocabulary: Sequence[str] = ()) -> tuple[sp.csr_array, list[str]]:
    """How often each text has each term, and the terms: those of `vocabulary`, or else all that occur.

    No term spans a space. So Arrow splits the texts at spaces, and only each different piece goes through Python.
    """

    def split(start: int, stop: int) -> tuple[np.ndarray, pa.Array]:
        if unit == "letters":
            return np.arange(stop - start + 1), texts[start:stop].dictionary_encode()
        pieces = pc.utf8_split_whitespace(texts[start:stop])
        return pieces.offsets.to_numpy(), pieces.values.dictionary_encode()

    offsets, blocks = zip(*map_blocks(split, len(texts), _BLOCK_ROWS), strict=True)
    blocks = pa.chunked_array(blocks).unify_dictionaries().chunks
    columns: dict[str, int] = defaultdict(count().__next__)
    columns.update({term: column for column, term in enumerate(vocabulary)})
    found: list[int] = []
    ends = [0]
    for piece in map(terms if unit == "words" else letter_triples, blocks[0].dictionary.to_pylist()):
        found += [columns[term] for term in piece if not vocabulary or term in columns]
        ends.append(len(found))
    terms_of_piece = _ones(np.array(found, np.int32), np.array(ends, np.int32), len(columns))

    def multiply(block: int, _: int) -> sp.csr_array:
        counts = _ones(blocks[block].indices.to_numpy(), offsets[block], len(ends) - 1) @ terms_of_piece
        counts.sort_indices()
        return counts

    return sp.vstack(map_blocks(multiply, len(blocks), 1), format="csr"), list(columns)


def terms(text: str) -> list[str]:
    """Words, numbers and symbols. A script without spaces gives its characters and their pairs.

    A number of three digits or more also gives its length, since phone numbers or prices seldom repeat.
    """
    found: list[str] = []
    for run, digits, word in _PIECE.findall(unicodedata.normalize("NFKC", text).casefold()):
        if run:
            found += [*run, *map(str.__add__, run, run[1:])]
        else:
            found += [digits, "#" * min(len(digits), 12)] if len(digits) > 2 else [word or digits]
    return found


def letter_triples(text: str) -> list[str]:
    """Terms for single words, such as names or addresses."""
    padded = f" {unicodedata.normalize('NFKC', text).casefold().strip()} "
    return [padded[start : start + 3] for start in range(len(padded) - 2)]


def _ones(columns: np.ndarray, offsets: np.ndarray, width: int) -> sp.csr_array:
    return sp.csr_array((np.ones(len(columns), np.float32), columns, offsets), shape=(len(offsets) - 1, width))


def phrase_length(text: str) -> float:
    """About how many words a text has."""
    return len(text.split()) + sum(len(run) - 1 for run in re.findall(f"[{_UNSPACED}]+", text)) / 2
