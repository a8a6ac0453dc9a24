"""Generative classifiers: mixtures of Gaussians or multinomials, fitted to labeled and unlabeled rows by EM."""
