"""From neighbors to a weighted graph, and its Laplacian."""
