"""The tools of an upstream, and their input and output schemas. No I/O."""
