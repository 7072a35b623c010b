"""A folder, and a shell in it."""

TYPE_CHECKING = False  # a command's supervisor imports this package, and starts faster without typing or asyncio
if TYPE_CHECKING:
    from pycodemode.sources.computer.source import Computer

__all__ = ["Computer"]


def __getattr__(name: str) -> object:
    if name != "Computer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pycodemode.sources.computer.source import Computer

    return Computer
