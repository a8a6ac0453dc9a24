"""One adapter for each peer, with the settings that serve it best."""
