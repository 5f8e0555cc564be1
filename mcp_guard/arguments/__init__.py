"""What may go to a tool: validation, repair, size and write-back. No I/O."""
