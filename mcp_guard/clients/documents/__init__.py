"""JSON with comments, and TOML, edited in place: every byte that need not change stays.

The standard library validates a document and gives its value. What it does not give is where
each key and value stands, so `layout` finds that, and `editor` turns a new value into splices.
"""
