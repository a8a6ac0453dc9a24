# A Gaussian mixture on scikit-learn's handwritten digits, with ten labels for each digit.
# For texts and other counts, use method: naive_bayes.
data:
  example: digits
  keep_labels: 10
model:
  method: gmm
  covariance_type: auto    # or full, tied, diag, spherical, low_rank; summary.json shows the choice
  unlabeled_weight: auto   # 1 is textbook EM, and 0 uses the labels alone
  components_per_class: 1  # more let a class consist of several clusters
output: ../results/mixture
