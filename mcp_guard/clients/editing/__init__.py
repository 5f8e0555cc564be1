"""`wrap` and `unwrap`: find a client's files, decide on each entry, then show or save the change."""
