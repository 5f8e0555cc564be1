class ConfigError(Exception):
    """Bad usage or a bad config: one line that names the cause, and exit code 2."""
