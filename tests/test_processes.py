import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV

import sslgraph
from sslgraph.core.executor import map_blocks

X, TRUTH = make_blobs(20_000, 12, centers=3, cluster_std=7, random_state=0)
Y = np.where(np.arange(len(X)) < 30, TRUTH, -1)


def fit(_=None):
    return sslgraph.AutoClassifier().fit_predict(X, Y)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fits_in_two_threads_and_after_a_fork_agree():
    expected = fit()
    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(fit, range(2)))
    with multiprocessing.get_context("fork").Pool(1) as processes:
        results.append(processes.apply_async(fit).get(120))
    for result in results:
        np.testing.assert_array_equal(result, expected)


def test_a_grid_search_in_two_processes():
    search = GridSearchCV(sslgraph.LabelPropagation(), {"n_neighbors": [5, 10]}, cv=sslgraph.LabeledKFold(2), n_jobs=2)
    assert search.fit(X[:2000], Y[:2000]).best_score_ > 0.7


def test_kernels_run_where_no_cache_can_be_written():
    script = """
from numba.core.caching import _CacheLocator
def refuse(self):
    raise PermissionError
_CacheLocator.ensure_cache_path = refuse
import numpy as np
from sslgraph.linalg import groups
print(groups.group_by(np.array([1, 0, 1]), 2).members, groups._counting_sort.stats.cache_path)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=os.environ, check=True)
    assert result.stdout.strip() == "[1 0 2] None"


def test_an_error_in_one_block_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        map_blocks(lambda start, stop: 1 / (start - 40), 100, 1)
    assert map_blocks(lambda start, stop: (start, stop), 5, 2) == [(0, 2), (2, 4), (4, 5)]
