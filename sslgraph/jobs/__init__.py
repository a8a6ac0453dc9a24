"""Jobs: the config, the runner and the report."""
