# The features lie on two Dask workers, which the job starts. It needs: pip install 'sslgraph[distributed]'
data:
  example: digits
  keep_labels: 5
model:
  method: harmonic
compute:
  backend: dask
  workers: 2         # or, to join a running cluster, address: tcp://scheduler:8786
output: ../results/dask
