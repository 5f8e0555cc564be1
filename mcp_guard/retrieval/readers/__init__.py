"""The ways to read a stored original: by range, grep or jq."""
