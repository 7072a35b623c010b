"""What outlasts a process: sessions, their store, paused runs, approvals, caches and the log.

The same SQL runs on SQLite and PostgreSQL. Every call is synchronous and may come from any thread.
"""

from pycodemode.state.leases import Lease, LeaseLost
from pycodemode.state.log import LogEntry
from pycodemode.state.pauses import Pause
from pycodemode.state.place import State, open_state
from pycodemode.state.sessions import SessionRow

__all__ = ["Lease", "LeaseLost", "LogEntry", "Pause", "SessionRow", "State", "open_state"]
