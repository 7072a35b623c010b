"""What one script may use."""

from dataclasses import dataclass, fields

from pycodemode.errors import ConfigError

MAX_SCRIPT_BYTES = 1_000_000


@dataclass(frozen=True, slots=True)
class Limits:
    """Limits for one script. Time spent waiting for an approval is not counted."""

    cpu_seconds: float = 30
    wall_seconds: float = 600
    memory_mb: int = 512
    calls: int = 10_000
    output_chars: int = 20_000

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            whole = field.type is int
            if isinstance(value, bool) or not isinstance(value, int if whole else (int, float)):
                raise ConfigError(f"The limit {field.name} must be a {'whole ' * whole}number, not {value!r}.")
            if not (value > 0 or (value == 0 and field.name == "calls")):
                raise ConfigError(f"The limit {field.name} must be above 0, not {value!r}.")
