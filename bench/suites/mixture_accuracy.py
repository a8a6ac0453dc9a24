"""The mixtures' default accuracy beside the same kind of model fitted to the labels alone."""

import warnings
from collections import Counter
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from bench.datasets import BOOK, accuracy, hide, load, splits
from bench.harness import Row, selected, timed
from bench.peers.mixtures import naive_bayes, shrunk_lda
from sslgraph.mixture.estimators import SemiSupervisedGMM, SemiSupervisedNB


def compare(name: str, official: bool) -> Row:
    X, truth = load(name)
    estimator, peer = (SemiSupervisedNB, naive_bayes) if sp.issparse(X) else (SemiSupervisedGMM, shrunk_lda)
    drawn = splits(name if official else "", truth, "many")  # under no name, the book's sets get 1% like the others
    ours, theirs, times, chosen = [], [], [], Counter()
    for labeled in drawn:
        y = hide(truth, labeled)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # LDA's, of classes with one label
            model, seconds = timed(lambda y=y: estimator().fit(X, y))
            theirs.append(accuracy(peer(X, y), truth, labeled))
        ours.append(accuracy(model.transduction_, truth, labeled))
        times.append(seconds)
        form = model.row_total_ if sp.issparse(X) else model.covariance_type_
        chosen[f"{form} at {model.unlabeled_weight_:.1g}"] += 1
    return {
        "labels": len(drawn[0]),
        "model": estimator.__name__.removeprefix("SemiSupervised"),
        "accuracy": f"{np.mean(ours):.1f}",
        "labels alone": f"{np.mean(theirs):.1f}",
        "worst split": f"{np.subtract(ours, theirs).min():+.1f}",
        "seconds": float(np.median(times)),
        "commonest choice": "{} ({} of {})".format(*chosen.most_common(1)[0], len(drawn)),
    }


def rows() -> Iterator[Row]:
    cases = {f"{name}, book": (name, True) for name in BOOK}
    cases |= {
        f"{name}, 1%": (name, False) for name in (*BOOK, "covertype", "skin", "mnist", "fashion", "fashion1m", "20ng")
    }
    for case in selected(cases):
        yield {"data": case, **compare(*cases[case])}
