"""What the families of methods share: labels, class balance and the base estimator."""
