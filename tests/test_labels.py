import numpy as np
import pandas as pd
import polars as pl
import pytest

from sslgraph import InputError
from sslgraph.learning.labels import encode_labels, match_labels


@pytest.mark.parametrize(
    ("y", "classes", "codes"),
    [
        (["cat", None, "dog", ""], ["cat", "dog"], [0, -1, 1, -1]),
        (["dog", float("nan"), "cat", " "], ["cat", "dog"], [1, -1, 0, -1]),
        (["cat", -1, "dog", -1], ["cat", "dog"], [0, -1, 1, -1]),
        (np.array(["cat", -1, "dog", -1]), ["cat", "dog"], [0, -1, 1, -1]),
        (np.array([2.0, np.nan, 1.0, np.nan]), [1.0, 2.0], [1, -1, 0, -1]),
        ([1000, 3, -1, 17], [3, 17, 1000], [2, 0, -1, 1]),
        ([-1, 1, None, None], [-1, 1], [0, 1, -1, -1]),
        ([True, None, False, None], [False, True], [1, -1, 0, -1]),
        (pd.Series([5, pd.NA, 2**60 + 1, 5], dtype="Int64"), [5, 2**60 + 1], [0, -1, 1, 0]),
        (pd.Series(["b", None, "a", "b"], dtype="category"), ["a", "b"], [1, -1, 0, 1]),
        (pl.Series([5, None, 2**60 + 1, 5]), [5, 2**60 + 1], [0, -1, 1, 0]),
        (np.ma.masked_equal([7, 0, 3, 0], 0), [3, 7], [1, -1, 0, -1]),
        (np.array([b"b", b"", b"a", b""]), [b"a", b"b"], [1, -1, 0, -1]),
        (pl.Series(["b", None, "a", "b"]), ["a", "b"], [1, -1, 0, 1]),
    ],
)
def test_classes_come_back_as_given(y, classes, codes):
    labels = encode_labels(y, 4)
    assert [(type(name), name) for name in labels.classes.tolist()] == [(type(name), name) for name in classes]
    assert labels.codes.tolist() == codes


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([-1, 1, -1, 1], "-1 marks an unlabeled row.*unlabeled="),
        ([-1, -1, -1, -1], "No row has a label"),
        (["a", None, "a", None], "only one class, 'a'"),
        ([-1, -1, None, 1], "unclear which rows are unlabeled"),
        (np.array([0, 1, -1, -1]).astype(np.uint8), "what -1 becomes in uint8.*unlabeled=255"),
        ([0.5, 1.5, 1.0, 2.0], "continuous"),
        (["a", 1, "b", 2], "mixes text and numbers"),
        ([0, 1, 0], "4 rows but 3 labels"),
    ],
)
def test_unusable_labels_are_explained(y, message):
    with pytest.raises(InputError, match=message):
        encode_labels(y, 4)


def test_a_named_marker_overrides_the_convention():
    assert encode_labels([-1, 0, 1, None], 4, unlabeled=0).codes.tolist() == [0, -1, 1, -1]
    assert encode_labels([-1, -1, 1, 1], 4, unlabeled=None).codes.tolist() == [0, 0, 1, 1]


def test_further_labels_are_matched_to_the_known_classes():
    classes = np.array(["<=50K", ">50K"])
    assert match_labels([">50K", None, "other", "<=50K"], 4, classes, None).tolist() == [1, -1, 2, 0]
    with pytest.raises(InputError, match=r"'>50K\.'.*against.*'>50K'"):
        match_labels([">50K.", "<=50K."], 2, classes, None)
