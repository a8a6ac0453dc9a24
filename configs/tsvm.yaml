# A linear transductive SVM on scikit-learn's 1,797 handwritten digits, of which three a class keep their label.
# Run it with: sslgraph run configs/tsvm.yaml
data:
  example: digits
  keep_labels: 3
model:
  method: tsvm
  loss: squared_hinge   # hinge is the textbook's loss, and slower
  C_labeled: auto       # set from the features' spread; with a number here or below, the objective is the textbook's
  C_unlabeled: auto     # 0 gives the SVM of the labeled rows alone
  # Known class shares, in the classes' sorted order, are met exactly. Without them each class's size gets a range.
  # class_prior: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
output: ../results/tsvm # paths are relative to this file
