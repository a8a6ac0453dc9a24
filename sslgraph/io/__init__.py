"""Files in and out: readers, table features, predictions and model files."""
