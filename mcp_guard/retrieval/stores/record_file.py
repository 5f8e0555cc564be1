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
import time
import zlib
from io import FileIO
from itertools import islice
from typing import IO, TYPE_CHECKING

from mcp_guard.retrieval.stores import within
from mcp_guard.retrieval.stores.room import RecordInfo

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

VERSION = 1
CHUNK_BYTES = 1 << 16
STALLED_SECONDS = 1.0
"""An incomplete file that has not grown for this long has lost its writer."""

_MAGIC = b"mcpgrd%02d" % VERSION
_FIELDS = struct.Struct("<8s16sQ8sdd")
_HEADER_BYTES = _FIELDS.size + 4
_COMPLETE = b"\1"
_BODY_START = _HEADER_BYTES + len(_COMPLETE)
_TAG_BYTES = 16
_CHUNKS_A_WRITE = 16


def file_name(key: str) -> str:
    return hashlib.sha256(f"name:{key}".encode()).hexdigest()[:32]


def file_size(record_size: int) -> int:
    return _BODY_START + record_size + -(-record_size // CHUNK_BYTES) * _TAG_BYTES


def with_checksum(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4)


def begin(file: FileIO, entry: RecordInfo) -> bytes:
    """Write a new file's header, and give it."""
    fields = _FIELDS.pack(_MAGIC, os.urandom(16), entry.size, entry.owner, entry.stored, entry.expires)
    header = with_checksum(fields)
    write_all(file, header + b"\0")
    return header


def finish(file: FileIO, header: bytes, key: str, pieces: list[memoryview]) -> None:
    """Write the record after its header, and mark the file complete."""
    cipher, numbers = _cipher(key, header), range(-(-sum(map(len, pieces)) // CHUNK_BYTES))
    chunks = (cipher.encrypt(number.to_bytes(12), _chunk(pieces, number), None) for number in numbers)
    while batch := b"".join(islice(chunks, _CHUNKS_A_WRITE)):
        write_all(file, batch)
    file.seek(_HEADER_BYTES)
    write_all(file, _COMPLETE)


def describe(file: FileIO, name: str) -> RecordInfo | None:
    """What a file says of itself, or None if it is damaged. Its size is the one that it will have on disk."""
    entry = _unpack(file.read(_HEADER_BYTES))
    return entry and entry._replace(name=name, size=file_size(entry.size))


def read(file: FileIO, key: str, start: int, end: int) -> bytes:
    """A range of the record, or nothing if it has expired or is damaged. Waits for a guard that writes it."""
    from cryptography.exceptions import InvalidTag

    while (head := file.read(_BODY_START))[_HEADER_BYTES:] != _COMPLETE:
        if abs(time.time() - os.fstat(file.fileno()).st_mtime) > STALLED_SECONDS:
            return b""
        time.sleep(0.005)
        file.seek(0)
    header = head[:_HEADER_BYTES]
    entry = _unpack(header)
    if not entry or entry.expires <= time.time() or os.fstat(file.fileno()).st_size != file_size(entry.size):
        return b""
    cipher, first = _cipher(key, header), start // CHUNK_BYTES
    numbers = range(first, -(-min(end, entry.size) // CHUNK_BYTES))
    file.seek(file_size(first * CHUNK_BYTES))
    try:
        chunks = [cipher.decrypt(n.to_bytes(12), file.read(CHUNK_BYTES + _TAG_BYTES), None) for n in numbers]
    except InvalidTag:
        return b""
    return b"".join(within(map(memoryview, chunks), start % CHUNK_BYTES, end - first * CHUNK_BYTES))


def write_all(file: IO[bytes], data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def _chunk(pieces: list[memoryview], number: int) -> bytes | memoryview:
    """One chunk of a record. It is copied only if it spans two pieces."""
    parts = list(within(pieces, number * CHUNK_BYTES, (number + 1) * CHUNK_BYTES))
    return parts[0] if len(parts) == 1 else b"".join(parts)


def _unpack(header: bytes) -> RecordInfo | None:
    fields = header[: _FIELDS.size]
    if len(header) < _HEADER_BYTES or not header.startswith(_MAGIC) or header != with_checksum(fields):
        return None
    _, _, size, owner, stored, expires = _FIELDS.unpack(fields)
    return RecordInfo("", size, owner, stored, expires)


def _cipher(key: str, header: bytes) -> "AESGCM":
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(hmac.digest(key.encode(), header, "sha256"))
