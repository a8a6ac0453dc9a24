# 1,797 handwritten digits that come with scikit-learn. Three of each digit keep their label, and the rest are
# inferred and then checked. Run it with: sslgraph run configs/quickstart.yaml
data:
  example: digits
  keep_labels: 3
output: ../results/quickstart   # paths are relative to this file
