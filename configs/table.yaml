# A spreadsheet export with numbers, a category, a date and free text, in which a few rows have a label.
data:
  path: tickets.csv        # made-up support tickets
  label_column: team       # an empty cell is an unlabeled row
  id_column: ticket
features:
  columns:                 # needed only where the guess is wrong; summary.json shows each guess
    opened: ignore
model:
  method: spreading        # a wrong label can be outvoted
output:
  folder: ../results/table
  probabilities: true      # a column for each class
  input_columns: true      # the table's own columns beside the labels
