"""Everything that differs between operating systems. No other package makes a POSIX-only call.

This is imported before a server is started, so each module imports as little as it can.
"""
