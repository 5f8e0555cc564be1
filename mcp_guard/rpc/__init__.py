"""JSON-RPC bookkeeping that every part shares. No I/O."""
