"""One record as a file that only the holder of its key can read, a range at a time.

    header    version, salt, size, owner, when it was stored, when it expires, and a checksum
    1 byte    0 until all that follows has been written
    chunks    64 KiB of the record each, under AES-256-GCM, with the chunk's number as the nonce

The cipher's key is an HMAC of the header under the record's key. So each write has a key of its
own, and a change to any byte of the file makes it fail to decrypt. A change to this format needs a
new VERSION.
"""

import hashlib
import hmac
import os
import struct
import zlib
from collections.abc import Iterator
from io import FileIO
from itertools import islice
from typing import TYPE_CHECKING

from mcp_guard.retrieval.stores.room import RecordInfo

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

VERSION = 1
CHUNK_BYTES = 1 << 16

_MAGIC = b"mcpgrd%02d" % VERSION
_FIELDS = struct.Struct("<8s16sQ8sdd")
_HEADER_BYTES = _FIELDS.size + 4
_COMPLETE = b"\1"
_BODY_START = _HEADER_BYTES + len(_COMPLETE)
_TAG_BYTES = 16
_CHUNKS_A_WRITE = 16


class Damaged(Exception):
    """The file is not what was written, or not the record asked for."""


class Incomplete(Damaged):
    """Its writer is still at work, or was killed."""


def file_name(key: str) -> str:
    return hashlib.sha256(f"name:{key}".encode()).hexdigest()[:32]


def file_size(record_size: int) -> int:
    return _BODY_START + record_size + -(-record_size // CHUNK_BYTES) * _TAG_BYTES


def with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4)


def begin(file: FileIO, entry: RecordInfo, record_size: int) -> bytes:
    """Write a new file's header, and give it."""
    fields = _FIELDS.pack(_MAGIC, os.urandom(16), record_size, entry.owner, entry.stored, entry.expires)
    header = with_checksum(fields)
    _write_all(file, header + b"\0")
    return header


def finish(file: FileIO, header: bytes, key: str, pieces: list[bytes]) -> None:
    """Write the record after its header, and mark the file complete."""
    cipher = _cipher(key, header)
    chunks = (
        cipher.encrypt(number.to_bytes(12), chunk, None) for number, chunk in enumerate(_chunks(pieces))
    )
    while batch := b"".join(islice(chunks, _CHUNKS_A_WRITE)):
        _write_all(file, batch)
    file.seek(_HEADER_BYTES)
    _write_all(file, _COMPLETE)


def describe(file: FileIO, name: str) -> RecordInfo:
    """What a file says of itself. Its size is the one that it has, or will have, on disk."""
    record_size, owner, stored, expires = _unpack(file.read(_BODY_START))
    return RecordInfo(name, file_size(record_size), owner, stored, expires)


def read(file: FileIO, key: str, start: int, end: int, now: float) -> bytes:
    """A range of the record, or nothing once it has expired."""
    from cryptography.exceptions import InvalidTag

    head = file.read(_BODY_START)
    record_size, _, _, expires = _unpack(head)
    if not head.endswith(_COMPLETE):
        raise Incomplete
    if os.fstat(file.fileno()).st_size != file_size(record_size):
        raise Damaged
    end = min(end, record_size)
    if expires <= now or start >= end:
        return b""
    cipher, numbers = _cipher(key, head[:-1]), range(start // CHUNK_BYTES, -(-end // CHUNK_BYTES))
    file.seek(_BODY_START + numbers[0] * (CHUNK_BYTES + _TAG_BYTES))
    try:
        chunks = [cipher.decrypt(n.to_bytes(12), file.read(CHUNK_BYTES + _TAG_BYTES), None) for n in numbers]
    except InvalidTag:
        raise Damaged from None
    chunks[-1] = chunks[-1][: end - numbers[-1] * CHUNK_BYTES]
    chunks[0] = chunks[0][start % CHUNK_BYTES :]
    return b"".join(chunks)


def _unpack(head: bytes) -> tuple[int, bytes, float, float]:
    if len(head) < _BODY_START:
        raise Incomplete
    if not head.startswith(_MAGIC) or head[:-1] != with_checksum(head[: _FIELDS.size]):
        raise Damaged
    _, _, record_size, owner, stored, expires = _FIELDS.unpack_from(head)
    return record_size, owner, stored, expires


def _cipher(key: str, header: bytes) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(hmac.digest(key.encode(), header, "sha256"))


def _chunks(pieces: list[bytes]) -> Iterator[bytes | memoryview]:
    """The pieces as one run of whole chunks. Only a chunk that spans two of them is copied."""
    carried = b""
    for piece in pieces:
        rest = memoryview(piece)
        while len(carried) + len(rest) >= CHUNK_BYTES:
            taken = CHUNK_BYTES - len(carried)
            yield carried + rest[:taken] if carried else rest[:taken]
            carried, rest = b"", rest[taken:]
        carried += rest
    if carried:
        yield carried


def _write_all(file: FileIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
