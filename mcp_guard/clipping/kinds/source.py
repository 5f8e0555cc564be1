"""Source code: an exact prefix and a short end, and a map of its definitions.

No language is parsed. Code is told by its unindented lines, which in a program are nearly all
imports, definitions, assignments and closing brackets, and in a log that quotes one are not.
"""

import re
from functools import partial
from itertools import accumulate, repeat

from mcp_guard.clipping.kinds.outline import (
    Outline,
    Outlined,
    bounded,
    error_lines,
    label,
    line_at,
    line_starts,
    sample,
)
from mcp_guard.clipping.kinds.preview import Cutter

_MEMBERS_UP_TO_BYTES = 600_000
"""In a longer file the outermost definitions fill the map, and they are much quicker to find."""

_TRIPLE_QUOTES = (b'"""', b"'''")
_MODIFIERS = (
    rb"(?:(?:export|default|declare|async|pub(?:\([\w ]+\))?|public|private|protected|internal|static|final"
    rb"|abstract|sealed|open|override|unsafe|const|extern(?: \"C\")?|inline|local|data|partial|typedef"
    rb") ){0,5}"
)
_FUNCTION = rb"def|fn|func|function\*?|fun|sub|macro_rules!"
_CONTAINER = rb"class|struct|enum|union|interface|trait|impl|mod|module|namespace|object|record"
_CONTROL = rb"(?:if|else|elif|for|foreach|while|do|switch|case|match|try|catch|with|return|new)\b"
_SQL = rb"CREATE (?:[A-Z]+ ){1,7}"
_DEFINITION = b"|".join(
    [
        rb"%b(?:(?:%b) [\w$(*]|impl<|(?:%b) [\w$:.]+(?: ?[({<:]| [a-z]+ [A-Z&]|\r?\n))"
        % (_MODIFIERS, _FUNCTION, _CONTAINER),
        # A signature as in C, Java or a JavaScript class: its brackets are followed by a brace.
        rb"(?!%b)[\w$:<>,*&~\[\]? ]{1,160}+\((?:[^;(){}]{1,400}+|\([^;(){}]{0,200}+\)){0,9}+\)"
        rb"[\w:<>,.|&\[\] ]{0,120}+\s{0,20}+\{" % _CONTROL,
        rb"(?:(?:export )?(?:const|let|var) )?[\w$.]{1,80}+ ?[=:] (?:async )?"
        rb"(?:function\b|\([^()\n]{0,200}+\) => \{)",
        rb"(?:describe|it|test)\([\"'`]",
        _SQL,
    ]
)
_ASSIGNMENT = (
    rb"%b(?:(?:let|var|val|type) )?[\w$.]{1,80}+(?:: [^=\n]{1,80}+| )= |type \w+ (?:struct|interface)"
    % _MODIFIERS
)
_OUTERMOST = re.compile(rb"\n(?=[A-Za-z_$])(?:%b|%b)" % (_DEFINITION, _ASSIGNMENT))
_NESTED = re.compile(rb"\n(?=[\w$ \t])(?:[ \t]{0,8}+(?=[A-Za-z_$~])(?:%b)|%b)" % (_DEFINITION, _ASSIGNMENT))
_NAMES = [
    re.compile(rb"%b([^\s(]+)" % _SQL),
    re.compile(rb"%b(impl\b[^{]*|(?:%b) [\w$:.]+(?![\w$:.]| \**\w+\())" % (_MODIFIERS, _CONTAINER)),
    re.compile(
        rb"%b(?:(?:%b) (?:\([^)]*\) |\*)?|(?:let|var|val|type) )([\w$.?!]+)" % (_MODIFIERS, _FUNCTION)
    ),
    re.compile(rb"(?:describe|it|test)\(.([^\"'`]+)"),
    re.compile(rb"[^(=]*?(?<![\w$.~])((?:[\w$.~]++|::)++) ?(?:<[^(]*>)?(?:[(=]|: )"),
]

_COMMENT = rb"#(?!\s*(?:include|define|if|endif|pragma)|!?\[)|//|/\*|\*|--\s|[rub]?(?:\"\"\"|'{3})"
_STATEMENT = re.compile(
    b"|".join(
        [
            rb"(?:import|from|package|using|use|require|export|extern|template|typedef|static|const|let|var"
            rb"|type|pub|public|async|del|assert|raise|%b|%b) \S" % (_FUNCTION, _CONTAINER),
            rb"impl\b|#|@\w|[\"']use |[(!;]+function|[\])}]|\{$|%b|(?:ALTER|INSERT|SET|GRANT) " % _SQL,
            rb"(?:end|else|try|except|finally|public|private|protected)\b(?:$|.*:)|(?:if|elif|for|with) .*:$",
            rb"[\w$.\[\]\"', ]++(?:: [^=]++)?[+|]?= |[\w$.:]++(?:\(|! ?[({])",  # an assignment, a call
            rb"(?!\S+:\d+:)[\w.#:*(].*[;{]$|\w[\w *&:<>]++\(.*[,()]$",
            rb"(?:_?[A-Z]+_\w+|void|int|char|unsigned|bool|double|\w+ \*)[\w *]*$",  # a return type alone
        ]
    )
)
_OPENING = re.compile(rb"(?m)\s*+(?:%b|%b)" % (_COMMENT, _STATEMENT.pattern))
_ONLY_CODE_OPENS = re.compile(rb"#!/|<\?php|(?:#.*\n|\n)*+package [\w:]+;")
_UNINDENTED = re.compile(rb"\n(?!%b)(\S[^\n]{0,1000})" % _COMMENT)
_BLOCK_COMMENT = re.compile(rb"(?s)\"\"\".*?(?:\"\"\"|\Z)|'{3}.*?(?:'{3}|\Z)|/(?<!\S/)\*.*?(?:\*/|\Z)")
_ONLY_CLOSES = re.compile(rb"[ \t]*+\}[);,]*+\r?\n")
_EVIDENCE = re.compile(rb"\n(?:(?<=[;{,]\n)| *+(?:def|async|class|import|from|#define|#include) |\w++ = )")


def read(text: bytes) -> Cutter | None:
    if not _is_code(text):
        return None
    starts, stop = (
        bounded(line_starts(_OUTERMOST, text), text) if len(text) > _MEMBERS_UP_TO_BYTES else ([], None)
    )
    if len(starts) < 50:
        starts, stop = bounded(line_starts(_NESTED, text), text)
    starts = _outside_strings(text, starts, stop)
    levels = [9 - len(text[start : start + 9].lstrip(b" \t")) for start in starts]

    def names(index: int) -> tuple[str, str]:
        line = line_at(text, starts[index], 200).strip()
        name = next((match[1] for pattern in _NAMES if (match := pattern.match(line))), line)
        return " " * ((levels[index] + 3) // 4) + label(line.rstrip(b" {:")), label(name.rstrip(b":"), 60)

    errors = error_lines(text, in_code=True)
    errors = errors and _outside_strings(text, errors, None)
    outline = Outline(
        text,
        "Definitions",
        starts,
        levels,
        names,
        stop,
        upper_first=False,
        last_line=partial(_last_line, text),
    )
    return Outlined(outline, errors, is_document=True)


def _is_code(text: bytes) -> bool:
    opening = sample(text, 0, 1024)
    if _ONLY_CODE_OPENS.match(opening):
        return True
    title, _, rest = opening.partition(b"\n")
    if not _OPENING.match(opening) and not (title.endswith(b":") and _OPENING.match(rest)):
        return False
    head = _BLOCK_COMMENT.sub(b"", sample(text, 0, 8192))
    if b"\n```" in head or b"\x1b[" in head or _share_of_code(head) < 0.8:
        return False
    end = sample(text, len(text) - 1024, 1024).rstrip()
    parts = [*(sample(text, len(text) * eighth // 8, 1024) for eighth in range(1, 8)), end]
    later = b"\n".join(_BLOCK_COMMENT.sub(b"", part) for part in parts)
    return (
        _share_of_code(later) >= 0.6
        and _share_of_code(end.rpartition(b"\n")[2]) == 1  # a run ends on its summary
        and len(_EVIDENCE.findall(head + later)) >= 5
    )


def _share_of_code(lines: bytes) -> float:
    """The share of the unindented lines, comments aside, that read as code."""
    unindented = _UNINDENTED.findall(b"\n" + lines)[:150]
    # Where nearly all lines are indented, a few stray ones say little.
    benefit = (lines.count(b"\n ") + lines.count(b"\n\t")) / 20
    code = sum(1 for line in unindented if _STATEMENT.match(line))
    return (code + benefit) / (len(unindented) + benefit) if unindented else 1


def _last_line(text: bytes, start: int, limit: int) -> int:
    """An offset in the last line of a definition. In doubt, all up to the next definition is part of it."""
    line = line_at(text, start)
    indent = line[: len(line) - len(line.lstrip())]
    if line.startswith((b"def ", b"async def "), len(indent)) or line.endswith(b":"):
        outdented = re.compile(
            rb"\n(?<![\\,(\[{]\n)(?<![\\,(\[{]\r\n)[ \t]{0,%d}+(?!end\b)[\w@]" % len(indent)
        )
        if (after := outdented.search(text, start, limit)) and not any(
            text.count(quotes, start, after.start()) % 2 for quotes in _TRIPLE_QUOTES
        ):
            return after.start()
    elif (closing := text.rfind(b"\n%b}" % indent, start, limit) + 1) and _ONLY_CLOSES.match(text, closing):
        return closing
    return limit - 1


def _outside_strings(text: bytes, starts: list[int], stop: int | None) -> list[int]:
    """Leave out the code that triple-quoted strings hold, unless the quotes do not pair up."""
    for quotes in _TRIPLE_QUOTES:
        if text.find(quotes, 0, _MEMBERS_UP_TO_BYTES) >= 0:
            ends = [*starts, stop or len(text)]
            passed = list(accumulate(map(text.count, repeat(quotes), [0, *starts], ends)))
            if stop is not None or passed[-1] % 2 == 0:
                starts = [start for start, before in zip(starts, passed, strict=False) if before % 2 == 0]
    return starts
