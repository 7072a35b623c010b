"""Options that every source takes."""

from pycodemode.errors import ConfigError


def checked_limits(timeout: float, max_concurrent: int) -> tuple[float, int]:
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout > 0:
        raise ConfigError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
    if type(max_concurrent) is not int or max_concurrent < 1:
        raise ConfigError(f"max_concurrent must be a whole number above 0, not {max_concurrent!r}.")
    return timeout, max_concurrent
