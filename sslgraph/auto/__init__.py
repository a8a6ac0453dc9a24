"""`AutoClassifier`, which blends the families of methods by how they do on held-out labels."""
