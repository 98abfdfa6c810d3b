"""Read a config, know who set each key, and refuse settings that would have no effect."""
