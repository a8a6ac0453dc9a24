"""The transductive SVM: kernels, the solver for fixed labels, the search over labels, and the estimator."""
