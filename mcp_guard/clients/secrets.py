"""Guess what in an entry is secret, and show a change to it with that masked, fit for a bug report.

Only flags, paths and lower-case names are shown: every other value, and every comment, is masked.
The guesses tend towards yes, as a wrong yes only hides a word or skips an entry.
"""

import re
from collections.abc import Iterator
from typing import Any

from mcp_guard.clients.document import Document, KeyPath, TextSpan
from mcp_guard.clients.entries import Entry

_SECRET_NAME = re.compile(
    r"auth|bearer|cookie|credential|header|jwt|key|pass|pwd|secret|signature|token|(?<![a-z])pat(?![a-z])",
    re.IGNORECASE,
)
_LONG_RUN = re.compile(r"[A-Za-z0-9_+=-]{16,}")
_RANDOM = re.compile(r"\d|[a-z][A-Z]|[A-Za-z]{16}|^(?:sk|gh[a-z]|xox[a-z]|glpat)[-_]")
_PLAIN_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w./~@-]*)?", re.IGNORECASE)
_PATH = re.compile(r"(?:[A-Za-z]:|~|\.\.?)?[/\\][\w ./\\@~-]*")
# Capitals and digits are how passwords look, so only a version or a scoped package may have digits.
_NAME = re.compile(r"[a-z._/~-]*(?:@latest|@\d+(?:\.\d+)+)?|@[a-z0-9-]+/[a-z0-9.@-]+")
_VARIABLE = re.compile(r"\$\{[\w:.-]+\}|\{env:\w+\}")
_FLAG = re.compile(r"--[a-z-]*|-[a-zA-Z]")
_SECRET_FLAGS = ("-H", "-a", "-k", "-p", "-P", "-t", "-u")
_MASK = "***"
_HARMLESS_FLAGS = ("--name", "--entry", "--header-env", "-bytes", "-pixels", "-seconds")
_ENDS_KEY = re.compile(r"\s*[:=.]")
_LINE_END = re.compile(r"\r\n|\r|\n")


def names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def is_plain_url(url: str) -> bool:
    """Whether it has no user, query or variable, and nothing like a key in its path."""
    match = _PLAIN_URL.fullmatch(url)
    return match is not None and not _looks_random(match[1] or "")


def _harmless_words(argv: list[Any]) -> Iterator[str]:
    """The flags, paths and package names, but not what follows a flag such as `--token`."""
    previous = ""
    for word in map(str, argv):
        announced = previous in _SECRET_FLAGS or (previous.startswith("-") and names_a_secret(previous))
        if _FLAG.fullmatch(word) or (not announced and _is_plain_word(word)):
            yield word
        previous = word


def _is_plain_word(word: str) -> bool:
    bare = _VARIABLE.sub("", word)
    if (" " in bare and names_a_secret(bare)) or " -" in bare or re.match(r"-\w", bare):
        return False
    return is_plain_url(word) or (
        bool(_PATH.fullmatch(bare) or _NAME.fullmatch(bare)) and not _looks_random(bare)
    )


def _looks_random(text: str) -> bool:
    return any(_RANDOM.search(run) for run in _LONG_RUN.findall(text))


def masked_diff(old: Entry, new: Entry, edited: Document) -> list[str]:
    """The change to one entry, as a hunk. `edited` is the document that holds `new`."""
    from difflib import unified_diff

    shown = _harmless(old, new)
    before, after = (_masked(document, old.path, shown) for document in (old.file.document, edited))
    lines = list(unified_diff(before, after, n=len(before) + len(after), lineterm=""))
    return [f"@@ {'.'.join(old.path)} @@", *lines[3:]]  # in place of the three lines of its own header


def _harmless(*entries: Entry) -> set[str]:
    shown, secret = {"true", "false", "null"}, set[str]()
    for entry in entries:
        shown.update(_harmless_in(entry))
        for key in (entry.client.env_key, entry.client.headers_key):
            if isinstance(values := entry.launch.get(key), dict):
                secret.update(map(str, values.values()))
    return shown - secret


def _harmless_in(entry: Entry) -> Iterator[str]:
    if line := entry.guard_line:
        yield from line.launcher[:1]
        yield from (value for flag, value in line.options if flag.endswith(_HARMLESS_FLAGS))
    yield from _harmless_words(entry.argv or [])
    yield from _harmless_words([entry.launch.get(key, "") for key in ("type", "cwd")])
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
    """The stretches of text that an entry takes. In TOML, other tables may stand between its parts."""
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
