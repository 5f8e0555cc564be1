"""Offsets in UTF-8 that fall between characters."""


def floor(text: bytes, offset: int) -> int:
    """The nearest boundary at or before `offset`."""
    offset = max(0, min(offset, len(text)))
    while 0 < offset < len(text) and text[offset] & 0xC0 == 0x80:
        offset -= 1
    return offset


def ceiling(text: bytes, offset: int) -> int:
    """The nearest boundary at or after `offset`."""
    offset = max(0, min(offset, len(text)))
    while offset < len(text) and text[offset] & 0xC0 == 0x80:
        offset += 1
    return offset
