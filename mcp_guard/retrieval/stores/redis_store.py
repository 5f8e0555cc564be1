"""A store that replicas share. Each record is one Redis string with a time to live.

Beside the records, a sorted set holds their deadlines and a hash their sizes, so that all replicas
keep to one `store_max_bytes`. Redis's own messages can quote a password or a payload, so only the
class of an error is ever passed on.
"""

import hashlib
import math
import time

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from mcp_guard.clipping.views import Original
from mcp_guard.errors import ConfigError
from mcp_guard.retrieval.stores.layout import VERSION, pack
from mcp_guard.retrieval.stores.warn import Warnings

TIMEOUT_SECONDS = 1.0
STAY_AWAY_SECONDS = 5.0

_PREFIX = f"mcp-guard:v{VERSION}:"
_WRITE_BYTES = 1 << 20
"""The timeout is on each write, so that it measures progress and not the size of a record."""
_LONGEST_TTL_SECONDS = 10**9
_FAILURES = (redis.RedisError, OSError, UnicodeError)  # the last is for a malformed host name

# Makes room for a record, and creates it full of zeros. Times are Redis's own, in milliseconds.
_RESERVE = """
local record, deadlines, sizes = KEYS[1], KEYS[2], KEYS[3]
local size, max_bytes, ttl = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + clock[2] / 1000
local total = tonumber(redis.call('HGET', sizes, 'total') or 0)

local function forget(key)
  total = total - (redis.call('HGET', sizes, key) or 0)
  redis.call('HDEL', sizes, key)
  redis.call('ZREM', deadlines, key)
  redis.call('UNLINK', key)
end

forget(record)
while true do
  local oldest = redis.call('ZRANGE', deadlines, 0, 0, 'WITHSCORES')
  if not oldest[1] then
    total = 0
    redis.call('UNLINK', sizes)
    break
  end
  if tonumber(oldest[2]) > now and total + size <= max_bytes then break end
  forget(oldest[1])
end

redis.call('SETRANGE', record, size - 1, '\\0')
redis.call('ZADD', deadlines, now + ttl, record)
redis.call('HSET', sizes, record, size, 'total', total + size)
for _, key in ipairs(KEYS) do
  if redis.call('PTTL', key) < ttl then redis.call('PEXPIRE', key, ARGV[3]) end
end
"""


class RedisStore:
    remote = True

    def __init__(self, url: str, max_bytes: int, ttl_seconds: float) -> None:
        try:
            self._redis = redis.Redis.from_url(
                url,
                socket_timeout=TIMEOUT_SECONDS,
                socket_connect_timeout=TIMEOUT_SECONDS,
                retry=Retry(NoBackoff(), 0),
            )
            pool = self._redis.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # checks the URL's options, without connecting
        except (ValueError, TypeError, redis.RedisError):
            raise ConfigError(
                "store is not a valid URL: write redis://[USER:PASSWORD@]HOST[:PORT][/DB], "
                "with any special characters in the password percent-encoded"
            ) from None
        self._max_bytes = max_bytes
        self._ttl_milliseconds = math.ceil(min(ttl_seconds, _LONGEST_TTL_SECONDS) * 1000)
        self._away_until = 0.0
        self._warnings = Warnings()

    def put(self, key: str, original: Original) -> bool:
        pieces = pack(original)
        if sum(map(len, pieces)) > self._max_bytes:
            self._warnings.too_large(self._max_bytes)
            return False
        if time.monotonic() < self._away_until:
            return False
        try:
            self._write(_record_name(key), pieces)
        except _FAILURES as error:
            self._away_until = time.monotonic() + STAY_AWAY_SECONDS
            self._warnings.not_kept(f"Redis failed ({type(error).__name__})")
            return False
        if self._away_until:  # it is back, so the next outage is news
            self._away_until, self._warnings = 0.0, Warnings()
        return True

    def fetch(self, key: str, start: int, end: int) -> bytes:
        try:
            data = self._redis.getrange(_record_name(key), start, end - 1)
        except _FAILURES as error:
            raise OSError(type(error).__name__) from None
        assert isinstance(data, bytes)
        return data

    def forget(self, scope: str) -> None:
        """Left to the time to live, as finding the keys would take a scan of Redis."""

    def close(self) -> None:
        self._redis.close()

    def _write(self, name: str, pieces: list[bytes]) -> None:
        keys = (name, _PREFIX + "deadlines", _PREFIX + "sizes")
        size = sum(map(len, pieces))
        with self._redis.pipeline(transaction=True) as transaction:
            transaction.eval(_RESERVE, len(keys), *keys, size, self._max_bytes, self._ttl_milliseconds)
            written = 0
            for piece in pieces:
                for at in range(0, len(piece), _WRITE_BYTES):
                    transaction.setrange(name, written + at, memoryview(piece)[at : at + _WRITE_BYTES])
                written += len(piece)
            # Redis goes on with a transaction when its script fails, and no record may stay forever.
            transaction.pexpire(name, self._ttl_milliseconds)
            transaction.execute()


def _record_name(key: str) -> str:
    # Hashed, because a key holds an id and names a session, and key names show in Redis's own logs.
    return f"{_PREFIX}record:{hashlib.sha256(key.encode()).hexdigest()[:32]}"
