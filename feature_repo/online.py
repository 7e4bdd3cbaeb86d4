"""Integrity checks and maintenance of Feast's online store, which is SQLite or Redis."""

import hashlib
import json
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

from urbanlens.errors import UrbanlensError

ADDRESS_VARIABLE = "URBANLENS_REDIS"
PASSWORD_VARIABLE = "URBANLENS_REDIS_PASSWORD"

_STATE_KEY = "urbanlens:views"
_KEY_COUNT_FIELD = "key_count"
_TIMEOUT_SECONDS = 5


class OnlineStore(Protocol):
    """The operations on an online store that Feast does not provide."""

    feast_config: dict[str, str]
    """The `online_store` section of Feast's configuration."""

    def compute_fingerprint(self, table: str) -> str | None:
        """Return a value that changes if `table` loses rows, or None if `table` is unusable."""

    def mark_materialized(self, table: str) -> None:
        """Record that all rows of `table` have been written."""

    def reset_if_damaged(self) -> None:
        """Discard damaged state, so that the views can be materialised again."""

    def compact(self) -> None:
        """Reclaim space after views have been deleted."""


class SqliteOnlineStore:
    """An `OnlineStore` in a SQLite file.

    Args:
        path: The absolute path of the database, which need not exist.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.feast_config = {"type": "sqlite", "path": str(path)}

    def compute_fingerprint(self, table: str) -> str | None:
        """Return a hash of the rows of `table`, or None if it is missing or unreadable."""
        digest = hashlib.sha256()
        try:
            with self._connect_existing() as database:
                query = f'SELECT entity_key, value FROM "{table}"'
                for entity_key, value in database.execute(query):
                    digest.update(entity_key + value)
        except (sqlite3.DatabaseError, TypeError):
            return None
        return digest.hexdigest()

    def mark_materialized(self, table: str) -> None:
        """Do nothing, since the fingerprint is computed from the rows themselves."""

    def reset_if_damaged(self) -> None:
        """Delete the database if it is malformed, since SQLite cannot then write to it."""
        try:
            with self._connect_existing() as database:
                if database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",):
                    return
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                return
        for path in self._path.parent.glob(f"{self._path.name}*"):
            path.unlink()

    def compact(self) -> None:
        """Return the pages of deleted tables to the file system."""
        with closing(sqlite3.connect(self._path)) as database:
            database.execute("VACUUM")

    def _connect_existing(self) -> closing[sqlite3.Connection]:
        # mode=ro could not roll back the journal of a writer that was killed.
        return closing(sqlite3.connect(f"{self._path.as_uri()}?mode=rw", uri=True))


class RedisOnlineStore:
    """An `OnlineStore` in Redis. Its methods raise `UrbanlensError` if Redis fails.

    A Redis hash holds a random token for each materialised view, and the expected number of keys.
    If the database has fewer keys than that, all tokens are invalid.

    Args:
        host: The server's host.
        port: The server's port.
        password: The server's password, if it has one.
    """

    def __init__(self, host: str, port: int, password: str | None) -> None:
        self._host = host
        self._port = port
        self._password = password
        # Feast splits the connection string at commas, and parses each value as JSON.
        escaped_password = json.dumps(password).replace(",", "\\u002c")
        options = f"password={escaped_password},socket_timeout={_TIMEOUT_SECONDS}"
        self.feast_config = {"type": "redis", "connection_string": f"{host}:{port},{options}"}

    def compute_fingerprint(self, table: str) -> str | None:
        """Return the token of `table`, or None if the token or any key has been lost."""
        with self._connect() as client:
            token = client.hget(_STATE_KEY, table)
            return token.decode() if token and not self._has_lost_keys(client) else None

    def mark_materialized(self, table: str) -> None:
        """Store a new token for `table`, and the current number of keys."""
        with self._connect() as client:
            client.hset(_STATE_KEY, table, uuid.uuid4().hex)
            client.hset(_STATE_KEY, _KEY_COUNT_FIELD, client.dbsize())

    def reset_if_damaged(self) -> None:
        """Delete all tokens if keys have been lost, since those may belong to any view."""
        with self._connect() as client:
            if self._has_lost_keys(client):
                client.delete(_STATE_KEY)

    def compact(self) -> None:
        """Update the expected number of keys. Redis frees deleted keys by itself."""
        with self._connect() as client:
            client.hset(_STATE_KEY, _KEY_COUNT_FIELD, client.dbsize())

    @staticmethod
    def _has_lost_keys(client: Any) -> bool:
        return bool(client.dbsize() < int(client.hget(_STATE_KEY, _KEY_COUNT_FIELD) or 0))

    @contextmanager
    def _connect(self) -> Iterator[Any]:
        import redis

        try:
            with redis.Redis(
                self._host, self._port, password=self._password, socket_timeout=_TIMEOUT_SECONDS
            ) as client:
                yield client
        except redis.RedisError as error:
            raise UrbanlensError(f"Redis at {self._host} cannot be used: {error}") from error
