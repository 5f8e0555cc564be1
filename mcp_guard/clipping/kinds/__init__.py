"""One module a kind of text. A kind knows what matters in its texts, and draws a map of the rest.

To add a kind, write a module with `read(text: bytes) -> Cutter | None`, and name it in KINDS.
`preview.py` has that interface, and `lines.py` the way to spend a budget on lines.
"""

from collections.abc import Collection
from importlib import import_module

from mcp_guard.clipping.kinds.preview import Cutter, PlainText, Preview

KINDS = (
    "json_tree",
    "files",
    "records",
    "diff",
    "html",
    "numbered",
    "source",
    "tree",
    "markdown",
    "log",
    "prose",
)
"""The first that recognises a text gets it. Each is imported when first needed, to keep the start short."""


def cutter_for(text: bytes, keep: str) -> Cutter:
    """The cutter of one text, by the `keep` setting. Only `auto` analyses it."""
    if keep != "auto":
        from mcp_guard.clipping.kinds.json_tree import read_plainly

        return read_plainly(text, keep) or PlainText(text, keep)
    return _ByKind(text)


def cutter_for_json(value: bytes, keep: str, required: Collection[str]) -> Cutter:
    """The cutter of a JSON value that is known to be valid. The keys in `required` are the last to go."""
    from mcp_guard.clipping.kinds.json_tree import read_structure

    return read_structure(value, keep, required)


def read_kind(text: bytes) -> Cutter | None:
    """The cutter of a text's kind. None if its analysis fails, which then costs only the better preview."""
    try:
        readers = (import_module(f"{__name__}.{kind}").read for kind in KINDS)
        return next(filter(None, (read(text) for read in readers)), None)
    except Exception:
        return None


class _ByKind:
    """Cuts a text by its kind, or where that fails at both ends."""

    def __init__(self, text: bytes) -> None:
        self._text, self._cutter = text, read_kind(text)
        self.is_document = self._cutter is not None and self._cutter.is_document

    def cut(self, budget: int) -> Preview:
        if self._cutter is not None:
            try:
                preview = self._cutter.cut(budget)
            except Exception:
                pass
            else:
                if preview.size <= budget:
                    return preview
        return cutter_for(self._text, "ends").cut(budget)
