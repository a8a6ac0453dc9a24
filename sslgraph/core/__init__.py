"""What every layer stands on: errors, input checks, compilation, vector lanes, threads and progress."""
