"""The tables. Their names have a prefix, so that they can share a database with an application's own."""

from pycodemode.errors import StateError
from pycodemode.state.database import Database
from pycodemode.state.text import INDEXED_CHARS

FORMAT_VERSION = 1

LOG_SESSION = f"substr(session, 1, {INDEXED_CHARS})"

# A column of type {key} holds an `index_key`. What is large stays out of the row that each renewal rewrites.
_TABLES = (
    "CREATE TABLE pycodemode_format (version INTEGER NOT NULL)",
    """CREATE TABLE pycodemode_sessions (
        session {key} PRIMARY KEY, revision BIGINT NOT NULL DEFAULT 0, stored_bytes BIGINT NOT NULL DEFAULT 0,
        unsaved TEXT NOT NULL DEFAULT '[]', running TEXT,
        holder TEXT, token TEXT, expires DOUBLE PRECISION NOT NULL DEFAULT 0)""",
    "CREATE TABLE pycodemode_descriptions (session {key} PRIMARY KEY, description TEXT NOT NULL)",
    """CREATE TABLE pycodemode_snapshots (
        session {key}, part TEXT, value {bytes} NOT NULL, PRIMARY KEY (session, part))""",
    """CREATE TABLE pycodemode_store (
        session {key}, key {key}, is_json INTEGER NOT NULL, value {bytes} NOT NULL, PRIMARY KEY (session, key))""",
    """CREATE TABLE pycodemode_pauses (
        session {key} PRIMARY KEY, id {key} NOT NULL UNIQUE, whole_session TEXT NOT NULL, whole_id TEXT NOT NULL,
        created DOUBLE PRECISION NOT NULL, expires DOUBLE PRECISION, decision TEXT,
        question {bytes} NOT NULL, payload {bytes})""",
    "CREATE INDEX pycodemode_pauses_expires ON pycodemode_pauses (expires)",
    "CREATE TABLE pycodemode_grants (key {key} PRIMARY KEY, whole_key TEXT NOT NULL)",
    """CREATE TABLE pycodemode_cache (
        kind {key}, key {key}, whole_key TEXT NOT NULL, written DOUBLE PRECISION NOT NULL, value {bytes} NOT NULL,
        PRIMARY KEY (kind, key))""",
    "CREATE INDEX pycodemode_cache_written ON pycodemode_cache (written)",
    """CREATE TABLE pycodemode_board (
        topic {key}, key {key}, expires DOUBLE PRECISION NOT NULL, value {bytes} NOT NULL, PRIMARY KEY (topic, key))""",
    "CREATE INDEX pycodemode_board_expires ON pycodemode_board (expires)",
    """CREATE TABLE pycodemode_log (
        id {serial} PRIMARY KEY, run TEXT NOT NULL, number BIGINT NOT NULL, time DOUBLE PRECISION NOT NULL,
        session TEXT NOT NULL, context TEXT NOT NULL, subject TEXT NOT NULL, detail TEXT NOT NULL,
        decision TEXT NOT NULL, state TEXT NOT NULL, seconds DOUBLE PRECISION NOT NULL, error TEXT NOT NULL,
        UNIQUE (run, number))""",
    f"CREATE INDEX pycodemode_log_session ON pycodemode_log ({LOG_SESSION}, id)",
)


def prepare(database: Database) -> None:
    """Make the tables if they are not there, and refuse those of another format."""
    with database.connection() as connection:
        exist = connection.value("{has_table}", "pycodemode_format")
    if not exist:
        with database.transaction() as connection:
            connection.rows("{lock_schema}")
            if not connection.value("{has_table}", "pycodemode_format"):
                for statement in _TABLES:
                    connection.change(statement)
                connection.change("INSERT INTO pycodemode_format VALUES (?)", FORMAT_VERSION)
    with database.connection() as connection:
        version = connection.value("SELECT version FROM pycodemode_format")
    if version != FORMAT_VERSION:
        raise StateError(
            f"The state in {database.name} has format {version}, and this pycodemode reads format {FORMAT_VERSION}. "
            "Install a newer pycodemode, or give another place for the state."
        )
