# A million points in two interlocking half-moons, made on the spot, with ten labels for each moon.
data:
  example: moons
  rows: 1_000_000
  keep_labels: 10
model:
  method: harmonic   # the other keys are that method's parameters
  n_neighbors: 10
  tol: 1e-4
output:
  folder: ../results/million
  format: parquet
