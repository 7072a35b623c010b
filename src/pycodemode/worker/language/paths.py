"""The `Path` that scripts get. The real one takes a refusal by the kernel to mean that there is no such file."""

import pathlib
from typing import Any, ClassVar

from pycodemode.worker.language import allowed
from pycodemode.worker.language.modules import unavailable

_FILE_METHODS = allowed.names("""
    absolute chmod exists expanduser glob group hardlink_to is_block_device is_char_device is_dir is_fifo is_file
    is_mount is_socket is_symlink iterdir lstat mkdir open owner read_bytes read_text readlink rename replace resolve
    rglob rmdir samefile stat symlink_to touch unlink walk write_bytes write_text
""")


class PosixPath(pathlib.PosixPath):
    __slots__ = ()
    has_files: ClassVar[bool] = False

    @classmethod
    def cwd(cls) -> Any:
        _require_files("cwd")
        return super().cwd()


def _require_files(method: str) -> None:
    if not PosixPath.has_files:
        raise PermissionError(unavailable(f"Path.{method}", allowed.FILES))


def _guarded(name: str) -> Any:
    def method(path: PosixPath, *args: object, **kwargs: object) -> object:
        _require_files(name)
        return getattr(pathlib.PosixPath, name)(path, *args, **kwargs)

    method.__name__, method.__qualname__ = name, f"PosixPath.{name}"
    return method


for _name in _FILE_METHODS.intersection(dir(pathlib.PosixPath)):
    setattr(PosixPath, _name, _guarded(_name))
