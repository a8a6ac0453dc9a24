"""One module for each table of the benchmark pages. Its `rows()` yields the rows."""
