"""The settings, where they come from, and which apply to a tool."""
