"""The `sqlite3.connect` that scripts get."""

import sqlite3
from typing import Any

from pycodemode.worker.language.modules import unavailable


def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
    name = str(database)
    if name and ":memory:" not in name and "mode=memory" not in name:
        reason = "use ':memory:', and serialize() and deserialize() to keep it as bytes"
        raise PermissionError(unavailable("A database in a file", reason))
    connection = sqlite3.connect(database or ":memory:", *args, **kwargs)
    connection.execute("pragma temp_store = memory")  # a large sort would otherwise need a temporary file
    return connection
