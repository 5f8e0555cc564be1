"""Ways to carry messages. Each is an Endpoint, and none holds policy."""
