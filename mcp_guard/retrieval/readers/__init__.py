"""The ways to read a stored original: by range, section, grep or jq."""
