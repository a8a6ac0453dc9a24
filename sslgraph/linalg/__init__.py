"""Block conjugate gradient, its multilevel preconditioner, and the kernels under them."""
