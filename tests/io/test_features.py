import uuid

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer

from sslgraph import DataWarning, InputError
from sslgraph.io.features import TableFeatures
from sslgraph.io.projection import Projection
from sslgraph.io.words import terms

N = 120


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frame(rng):
    words = ["red", "green", "small", "large", "shoe", "hat", "coat", "wool", "silk", "old", "new"]
    return pd.DataFrame(
        {
            "customerId": rng.permutation(10**6)[:N],
            "n": np.arange(N),
            "token": [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(N)],
            "paid": rng.permutation(10**6)[:N],
            "color": rng.choice(words[:2], N),
            "zip": rng.choice(["02134", "10001", "94110"], N),
            "day": pd.date_range("2024-01-01", periods=N).strftime("%d %b %Y"),
            "review": [" ".join(rng.choice(words, 5)) for _ in range(N)],
            "评论": ["".join(rng.choice(list("这个产品很好差快慢贵"), 9)) for _ in range(N)],
            "embedding": list(rng.normal(size=(N, 40)) * 1000),
            "same": 1.5,
        }
    )


def roles(features):
    return [entry["role"] for entry in features.report_.values()]


def test_roles(frame):
    expected = ["ignore"] * 3 + ["number", "category", "category", "date", "text", "text", "vector", "ignore"]
    assert roles(TableFeatures().fit(frame)) == expected
    assert roles(TableFeatures(columns={"N": "number"}).fit(frame))[1] == "number"


def test_no_kind_of_column_drowns_the_others(frame):
    X = TableFeatures().fit_transform(frame[["paid", "review", "embedding"]]).toarray()
    variances = [part.var(axis=0).sum() for part in (X[:, :1], X[:, 1:-40], X[:, -40:])]
    assert max(variances) < 8.1 * min(variances)


def test_counts_are_never_negative(frame):
    X = TableFeatures(counts=True).fit_transform(frame)
    assert X.min() == 0
    assert X.sum(axis=1).min() > 0


def test_text_is_tf_idf(frame):
    texts = frame[["review"]].drop_duplicates()
    expected = TfidfVectorizer(sublinear_tf=True).fit_transform(texts["review"]).toarray()
    np.testing.assert_allclose(TableFeatures().fit_transform(texts).toarray(), expected, atol=1e-4)


def test_terms_of_any_script():
    assert terms("Ｗin £1000 東京都 हिन्दी") == ["win", "£", "1000", "####", "東", "京", "都", "東京", "京都", "हिन्दी"]


def test_pixels_keep_their_geometry(rng):
    pixels = rng.random((N, 20)) * np.r_[0.01, np.ones(19)]
    X = TableFeatures().fit_transform(pd.DataFrame(pixels).add_prefix("pixel"))
    centered = pixels - pixels.mean(axis=0)
    np.testing.assert_allclose(X / X.std(), centered / centered.std(), atol=1e-4)


def test_units_and_offsets_do_not_matter(rng):
    numbers = pd.DataFrame(rng.normal(size=(N, 3)), columns=list("abc"))
    moved = numbers * [1e-6, 1e6, 1] + [0, 0, 1e9]
    np.testing.assert_allclose(TableFeatures().fit_transform(moved), TableFeatures().fit_transform(numbers), atol=1e-5)


def test_new_rows_are_matched_by_name(frame):
    features = TableFeatures().fit(frame[["paid", "color"]])
    new = pd.DataFrame({"extra": [1, 2], "Color ": ["RED", "blue"], "paid": [None, frame["paid"].mean()]})
    np.testing.assert_allclose(features.transform(new), [[0, 0, 1], [0, 0, 0]], atol=1e-6)
    with pytest.raises(InputError, match="needs the columns 'paid'"):
        features.transform(new.drop(columns="paid"))


def test_columns_that_give_the_label_away(frame, rng):
    truth = rng.choice(["cat", "dog"], N)
    y = np.where(np.arange(N) < 30, truth, None)
    leaky = frame[["paid"]].assign(
        checker=np.where(y == None, None, "Ann"),  # noqa: E711
        copy=np.char.upper(truth),
        sound=np.where(truth == "cat", "meow", "woof"),
    )
    with pytest.warns(DataWarning) as caught:
        features = TableFeatures().fit(leaky, y)
    assert roles(features) == ["number", "ignore", "ignore", "category"]
    assert sorted(str(warning.message).split("'")[1] for warning in caught) == ["checker", "copy", "sound"]


def test_projection(rng):
    X = rng.normal(size=(N, 6)) * np.arange(1, 7) + 5
    expected = PCA(2).fit_transform(X)
    np.testing.assert_allclose(Projection(n_axes=2).fit_transform(X), expected, atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(Projection(unit_rows=True).fit_transform(X), axis=1), 1)
