"""The exceptions that an application can see, split by whose fault they are.

A fault of a script or a tool is never raised: it is reported in the `Result`.
"""


class CodeModeError(Exception):
    """The base of every exception that pycodemode raises."""


class ConfigError(CodeModeError):
    """A config file, an argument or the installation is wrong. The message gives the fix."""


class SandboxError(CodeModeError):
    """This machine could not start or confine a worker, so nothing ran."""


class StateError(CodeModeError):
    """The state database could not be read or written."""


class SourceError(CodeModeError):
    """A source could not list its tools, or got no answer to a call.

    `uncertain` says that the call was sent and may have taken effect. A model may read the message.
    """

    def __init__(self, message: str, *, uncertain: bool = False) -> None:
        super().__init__(message)
        self.uncertain = uncertain


def missing_extra(extra: str, feature: str) -> ConfigError:
    """The error for a feature whose optional dependencies are not installed."""
    return ConfigError(f'{feature} needs the {extra} extra. In the pycodemode checkout, run: pip install ".[{extra}]"')
