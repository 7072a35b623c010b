"""The audit log: one row for each script, and one for each call."""

from collections.abc import Sequence
from operator import attrgetter

import msgspec

from pycodemode.state.database import Database
from pycodemode.state.leases import Lease, fence
from pycodemode.state.schema import LOG_SESSION
from pycodemode.state.text import INDEXED_CHARS

MAX_ROWS = 1_000_000
PRUNE_EVERY = 256


class LogEntry(msgspec.Struct, gc=False):
    run: str
    number: int  # 0 is the script, and the rest are its calls
    time: float
    session: str
    context: str
    subject: str  # a tool's path, or "exec"
    detail: str  # the arguments, or the code
    decision: str
    state: str
    seconds: float
    error: str


_FIELDS = LogEntry.__struct_fields__
_COLUMNS = ", ".join(_FIELDS)
_values = attrgetter(*_FIELDS)

# Leaving the session as it is spares the database a write to its index.
_UPDATES = ", ".join(f"{name} = excluded.{name}" for name in _FIELDS if name not in ("run", "number", "session"))
_UPSERT = (
    f"INSERT INTO pycodemode_log ({_COLUMNS}) VALUES ({', '.join('?' * len(_FIELDS))}) "
    f"ON CONFLICT (run, number) DO UPDATE SET {_UPDATES}"
)
_PRUNE = """DELETE FROM pycodemode_log WHERE id IN (
    SELECT id FROM pycodemode_log WHERE id <= (SELECT max(id) FROM pycodemode_log) - ? ORDER BY id LIMIT ?)"""


class Log:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unpruned = PRUNE_EVERY  # the first write prunes too, for processes that write little

    def write(self, entries: Sequence[LogEntry], *, lease: Lease | None = None, durable: bool = False) -> None:
        """Add entries, or update those with the same run and number, all or none."""
        with self._database.transaction(durable=durable) as connection:
            fence(connection, lease)
            connection.change_each(_UPSERT, [_values(entry) for entry in entries])
            self._unpruned += len(entries)
            if self._unpruned >= PRUNE_EVERY:
                step, self._unpruned = 2 * self._unpruned, 0
                connection.change(_PRUNE, MAX_ROWS, step)

    def read(self, *, session: str | None = None, run: str | None = None, limit: int = 50) -> list[LogEntry]:
        """The newest entries, oldest first."""
        conditions, values, order = ["TRUE"], [], "id"
        if run is not None:
            conditions.append("run = ?")
            values.append(run)
            order = "number"  # reads are logged in batches, so later than the writes that followed them
        if session is not None:
            conditions.append("session || '' = ?")  # from a plain `=`, SQLite rewrites the indexed expression below
            values.append(session)
        if session is not None and run is None:
            conditions.append(f"{LOG_SESSION} = substr(?, 1, {INDEXED_CHARS})")
            values.append(session)
        with self._database.connection() as connection:
            rows = connection.rows(
                f"SELECT {_COLUMNS} FROM pycodemode_log WHERE {' AND '.join(conditions)} ORDER BY {order} DESC LIMIT ?",
                *values,
                min(max(limit, 0), 2**62),
            )
        return [LogEntry(*row) for row in reversed(rows)]
