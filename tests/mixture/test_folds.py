import numpy as np
import pytest
import scipy.sparse as sp

from sslgraph.learning.folds import copy_groups, labeled_folds


def test_folds_share_out_the_labeled_rows_class_by_class():
    codes = np.random.default_rng(0).permutation(np.repeat([-1, 0, 1, 2], [100, 50, 10, 3]))
    folds = labeled_folds(np.arange(163.0)[:, None], codes, 5, np.random.default_rng(0))
    assert sorted(np.concatenate(folds)) == list(np.flatnonzero(codes >= 0))
    counts = np.array([np.bincount(codes[fold], minlength=3) for fold in folds])
    assert np.ptp(counts, axis=0).tolist() == [0, 0, 1]


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("seed", range(10))
def test_copies_stay_together_and_no_class_is_hidden_whole(layout, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (40, 3)).astype(float)
    codes = rng.integers(-1, 12, 40)
    folds = labeled_folds(layout(X), codes, 4, rng)
    assert folds
    for fold in folds:
        kept = np.setdiff1d(np.flatnonzero(codes >= 0), fold)
        assert set(codes[fold]) <= set(codes[kept])
        assert not set(map(tuple, X[fold])) & set(map(tuple, X[kept]))


def test_one_label_a_class_leaves_nothing_to_hold_out():
    assert labeled_folds(np.eye(4), np.array([0, 1, -1, 2]), 5, np.random.default_rng(0)) == []


def test_signed_and_stored_zeros_are_zeros():
    assert copy_groups(np.array([[0.0, 1], [-0.0, 1], [1, 0]]), np.arange(3)).tolist() == [0, 0, 1]
    stored = sp.csr_array(([0.0, 1, 1, 1], [0, 1, 1, 0], [0, 2, 3, 4]), shape=(3, 2))
    assert copy_groups(stored, np.arange(3)).tolist() == [0, 0, 1]
