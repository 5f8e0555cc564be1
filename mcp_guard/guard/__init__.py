"""The state of a connection: messages in, actions out. No I/O."""
