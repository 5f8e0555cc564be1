"""All that is known of each client: its limits, its names for tools, its files, and how to edit them."""
