"""Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando), and any number of randomly warped copies of its images."""

import gzip
from pathlib import Path

import numpy as np

FASHION = Path("/usr/share/datasets/fashion-mnist")  # apt-get install dataset-fashion-mnist


def warped_fashion(n: int, dims: int = 64, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """n randomly turned, scaled, shifted and dimmed Fashion-MNIST images, on their top principal axes."""
    import numba

    @numba.njit(parallel=True, fastmath=True)
    def warp(images: np.ndarray, rows: np.ndarray, moves: np.ndarray) -> np.ndarray:
        out = np.zeros((len(rows), 784), np.float32)
        for t in numba.prange(len(rows)):
            image = images[rows[t]]
            angle, scale, dx, dy, gain = moves[t]
            cos, sin = np.cos(angle) / scale, np.sin(angle) / scale
            for r in range(28):
                for c in range(28):
                    y = cos * (r - 13.5) - sin * (c - 13.5) + 13.5 + dy
                    x = sin * (r - 13.5) + cos * (c - 13.5) + 13.5 + dx
                    if 0 <= y < 27 and 0 <= x < 27:
                        at, fy, fx = int(y) * 28 + int(x), y - int(y), x - int(x)
                        top = image[at] * (1 - fx) + image[at + 1] * fx
                        bottom = image[at + 28] * (1 - fx) + image[at + 29] * fx
                        out[t, r * 28 + c] = gain / 255 * (top * (1 - fy) + bottom * fy)
        return out

    images, classes = fashion_images()
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, len(images), n)
    ranges = [(-0.17, 0.17), (0.9, 1.1), (-1.5, 1.5), (-1.5, 1.5), (0.85, 1.15)]
    moves = np.column_stack([rng.uniform(low, high, n) for low, high in ranges])
    step = 50_000
    sample = warp(images, rows[:step], moves[:step])
    mean = sample.mean(axis=0)
    axes = np.linalg.eigh(np.cov(sample, rowvar=False))[1][:, ::-1][:, :dims].astype(np.float32)
    parts = [(warp(images, rows[i : i + step], moves[i : i + step]) - mean) @ axes for i in range(0, n, step)]
    return np.concatenate(parts), classes[rows]


def fashion_images() -> tuple[np.ndarray, np.ndarray]:
    def read(kind: str, header: int) -> np.ndarray:
        files = [FASHION / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k")]
        return np.concatenate([np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=header) for f in files])

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8).astype(np.int64)
