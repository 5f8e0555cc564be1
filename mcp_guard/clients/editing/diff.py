"""The change to each entry, fit to paste into a bug report.

Only flags, paths and lower-case names are shown. Every other value, and every comment, is masked.
"""

import difflib
import re
from collections.abc import Iterator
from dataclasses import replace

from mcp_guard.clients.documents.layout import Document, KeyPath, TextSpan
from mcp_guard.clients.editing.outcome import Decision, Plan
from mcp_guard.clients.editing.secrets import harmless_words, is_plain_url
from mcp_guard.clients.entry import Entry
from mcp_guard.clients.guard_line import read_guard_line

_MASK = "***"
_HARMLESS_FLAGS = ("--name", "--entry", "--header-env", "-bytes", "-pixels", "-seconds")
_ENDS_KEY = re.compile(r"\s*[:=.]")
_LINE_END = re.compile(r"\r\n|\r|\n")


def diff_lines(plan: Plan) -> Iterator[str]:
    yield f"--- {plan.file.path}"
    yield f"+++ {plan.file.path}"
    for decision in plan.changes:
        path, shown = decision.entry.path, _harmless(decision)
        before, after = (_masked(document, path, shown) for document in (plan.file.document, plan.edited))
        yield f"@@ {'.'.join(path)} @@"
        # One hunk, without the three lines of its own header.
        yield from list(difflib.unified_diff(before, after, n=len(before) + len(after), lineterm=""))[3:]


def _harmless(decision: Decision) -> set[str]:
    shown, secret = {"true", "false", "null"}, set[str]()
    for entry in (decision.entry, replace(decision.entry, table=decision.table or {})):
        shown.update(_harmless_in(entry))
        for key in (entry.client.env_key, entry.client.headers_key):
            if isinstance(values := entry.launch.get(key), dict):
                secret.update(map(str, values.values()))
    return shown - secret


def _harmless_in(entry: Entry) -> Iterator[str]:
    argv = entry.argv or []
    if line := read_guard_line(argv):
        yield from line.launcher[:1]
        yield from (value for flag, value in line.options if flag.endswith(_HARMLESS_FLAGS))
    yield from harmless_words(argv)
    yield from harmless_words([entry.launch.get(key, "") for key in ("type", "cwd")])
    if entry.url and is_plain_url(entry.url):
        yield entry.url


def _masked(document: Document, path: KeyPath, shown: set[str]) -> list[str]:
    node, text = document.find(path), document.text
    own_keys = {key.start for key in node.keys}
    lines = []
    for region in _regions(document, node.statements):
        indent = text[max(0, region.start - 80) : region.start].rpartition("\n")[2]
        parts, at, in_key = [indent if indent.isspace() else ""], region.start, False
        for token in document.TOKEN.finditer(text, *region):
            in_key = token.start() in own_keys or (in_key and token[0] not in "]=:")
            parts += [text[at : token.start()], token[0] if in_key else _mask(document, token, shown)]
            at = token.end()
        lines += _LINE_END.split("".join(parts))
    return lines


def _regions(document: Document, statements: list[TextSpan]) -> list[TextSpan]:
    """In TOML, other tables may stand between the parts of an entry."""
    regions = statements[:1]
    for statement in statements[1:]:
        if document.skip_gap(regions[-1].end) == statement.start:
            regions[-1] = TextSpan(regions[-1].start, statement.end)
        else:
            regions.append(statement)
    return regions


def _mask(document: Document, token: re.Match[str], shown: set[str]) -> str:
    if token.lastgroup == "comment":
        return {"//": f"// {_MASK}", "/*": f"/* {_MASK} */"}.get(token[0][:2], f"# {_MASK}")
    is_key = _ENDS_KEY.match(document.text, token.end()) and not token[0][0].isdigit()
    if token.lastgroup is None or is_key:
        return token[0]
    if token.lastgroup == "word":
        return token[0] if token[0] in shown else _MASK
    return token[0] if document.decode(token[0]) in shown else f'"{_MASK}"'
