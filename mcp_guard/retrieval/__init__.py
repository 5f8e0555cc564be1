"""The originals of clipped results, and the tool that reads them."""

GONE = (
    "This id is unknown or has expired. Check it against the notice. If the data is gone, call a read-only "
    "tool again with a narrower query. Do not repeat a state-changing action just to see its output."
)


class RetrievalError(Exception):
    """A call that cannot be answered. The model reads the message, so it says what to do instead."""
