"""The check: refuses a script that is sure to misuse a tool, before its first call.

The host's side is `checker`, `memory` and `messages`, which import no mypy. The rest runs in the check's own process:

    process     takes a script at a time
    analysis    walks it until the faults settle
    statements > expressions > calls > library
                the walk, in layers: it follows names, literals and the script's own functions
    results, arguments, inference
                what each use of a value gives, or what is wrong with it
    findings    the faults, and what excuses one
    values, scopes, directory, recall
                what is known of values, names, tools and earlier scripts
    engine      mypy, over the tools' stubs and the prelude
"""

from pycodemode.check.checker import Checker, Verdict
from pycodemode.check.memory import Memory, needs_check

__all__ = ["Checker", "Memory", "Verdict", "needs_check"]
