"""A third of a million short real texts, from Debian's `dict-gcide` and `wordnet-base`, and their embeddings."""

import gzip
import re
from pathlib import Path

import numpy as np
from sklearn.preprocessing import normalize

_MODEL = "Xenova/all-MiniLM-L6-v2"
_TOKENS = 24


def glosses() -> tuple[np.ndarray, np.ndarray]:
    """Distinct paragraphs of five words or more, shuffled, and which of the two dictionaries each is from."""
    webster = gzip.decompress(Path("/usr/share/dictd/gcide.dict.dz").read_bytes()).decode("latin-1").split("\n\n")
    wordnet = [line for path in sorted(Path("/usr/share/wordnet").glob("data.*")) for line in path.open()]
    sources = {}
    for source, paragraphs in enumerate([webster, [line.partition("|")[2] for line in wordnet]]):
        words = (re.findall("[A-Za-z]{2,}", paragraph) for paragraph in paragraphs)
        sources |= {" ".join(some): source for some in words if len(some) >= 5}
    order = np.random.default_rng(0).permutation(len(sources))
    return np.array(list(sources), dtype=object)[order], np.array(list(sources.values()))[order]


def embed(texts: np.ndarray) -> np.ndarray:
    """MiniLM's unit vectors for the start of each text. Texts of equal length go together, so none is padded."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_TOKENS)
    model = InferenceSession(hf_hub_download(_MODEL, "onnx/model_quantized.onnx"))
    tokens = [tokenizer.encode(text).ids for text in texts]
    lengths, vectors = np.array([len(ids) for ids in tokens]), np.empty((len(texts), 384), np.float32)
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for batch in np.array_split(alike, 1 + len(alike) // 32):
            ids = np.array([tokens[row] for row in batch])
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors[batch] = model.run(None, inputs)[0].mean(axis=1)
    return normalize(vectors)
