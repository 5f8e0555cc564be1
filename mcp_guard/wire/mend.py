"""Make readable the near-JSON that real servers write, so that it can be capped and answered.

JavaScript servers write lone surrogates, and Python servers write NaN. Each mend is the smallest
that a strict parser accepts. Text that is broken in any other way stays broken.
"""

import codecs
import re

from mcp_guard.wire import codec

KEPT_DEPTH = 100
"""In a document too deep to parse, what lies below this becomes a string that holds its text."""

_STRING = rb'"(?:[^"\\]++|\\.)*+"?'  # the closing quote is optional, so that no scan starts over
_SURROGATE = re.compile(rb"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)
_UP_TO_NOT_FINITE = re.compile(rb'((?:[^"NI-]++|-[^I]|' + _STRING + rb")*+)(NaN|-?Infinity)?", re.DOTALL)
_BRACKET = re.compile(_STRING + rb"|([\[{])|([\]}])", re.DOTALL)
_CHUNK_BYTES = 1 << 16


def is_utf8(data: bytes) -> bool:
    if data.isascii():
        return True
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(data), _CHUNK_BYTES):
            decoder.decode(data[start : start + _CHUNK_BYTES], final=start + _CHUNK_BYTES >= len(data))
    except UnicodeDecodeError:
        return False
    return True


def mend(document: bytes) -> bytes:
    """U+FFFD for broken Unicode, null for NaN and Infinity, and a string for what is too deep."""
    if not is_utf8(document):
        document = document.decode(errors="replace").encode()
    if b"NaN" in document or b"Infinity" in document:
        document = _UP_TO_NOT_FINITE.sub(lambda found: found[1] + b"null" if found[2] else found[0], document)
    return mend_valid_json(document)


def mend_valid_json(document: bytes) -> bytes:
    """Only the mends for what is valid JSON, and still too much for a parser: lone surrogates and depth."""
    document = _SURROGATE.sub(lambda found: rb"\ufffd" if found[1] else found[0], document)
    try:
        codec.items(b"[%b]" % document)
    except RecursionError:
        return flatten(document)
    except codec.UNREADABLE:
        pass
    return document


def flatten(document: bytes) -> bytes:
    """Turn each value below KEPT_DEPTH into a string."""
    pieces = []
    depth = copied = 0
    for token in _BRACKET.finditer(document):
        if token[1]:
            depth += 1
            if depth == KEPT_DEPTH + 1:
                pieces.append(document[copied : token.start()])
                copied = token.start()
        elif token[2]:
            depth -= 1
            if depth == KEPT_DEPTH:
                pieces.append(codec.quote(document[copied : token.end()]))
                copied = token.end()
    return b"".join([*pieces, document[copied:]])
