"""Bytes to messages and back. No I/O, and no opinion on what may pass."""
