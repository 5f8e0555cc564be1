"""What each client's config looks like, and what its entries mean. Nothing here writes a file."""
