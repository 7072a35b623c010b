"""The check: refuses a script that is sure to misuse a tool, before its first call.

The host's side is `checker`, `memory` and `messages`, which import no mypy. The rest runs in the check's own process.
"""

from pycodemode.check.checker import Checker, Verdict
from pycodemode.check.memory import Memory, needs_check

__all__ = ["Checker", "Memory", "Verdict", "needs_check"]
