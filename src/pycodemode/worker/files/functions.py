"""The functions of `os` and `shutil`, done by the host. `pathlib`, `glob`, `os.path` and the rest are built on them."""

import errno
import os
import shutil
import stat as modes
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from pycodemode.worker.files import processes, streams
from pycodemode.worker.files.host import error, folder


def _no_descriptors(options: dict[str, Any]) -> None:
    if any(value is not None for value in options.values()):
        raise NotImplementedError(f"{', '.join(options)} cannot be used here. Give a path")


def _like(path: Any, text: str) -> Any:
    return os.fsencode(text) if isinstance(os.fspath(path), bytes) else text


def stat(path: Any, *, follow_symlinks: bool = True, **descriptors: Any) -> os.stat_result:
    _no_descriptors(descriptors)
    if isinstance(path, int):
        file = streams.by_number(path)
        with file.getbuffer() as content:
            size = file.skipped + len(content)
        return _stat_result(modes.S_IFREG | 0o644, path, 0, 1, 0, 0, size, 0, 0, 0)
    if folder.is_above(path):  # `Path.resolve` looks at each folder on the way
        path = folder.spellings[0]
    streams.settle(path)
    try:
        return _stat_result(*folder.look("stat" if follow_symlinks else "lstat", path))
    except PermissionError as refusal:  # `Path.exists` would raise it, as when a library looks for its settings
        raise error(errno.ENOENT, refusal.filename, refusal.strerror) from None


def _stat_result(*fields: int) -> os.stat_result:
    times = dict(zip(("st_atime", "st_mtime", "st_ctime"), fields[7:], strict=True))
    exact = {name: ns / 1e9 for name, ns in times.items()} | {f"{name}_ns": ns for name, ns in times.items()}
    sizes = {"st_blksize": 4096, "st_blocks": -(-fields[6] // 512), "st_rdev": 0}
    return os.stat_result((*fields[:7], *(ns // 10**9 for ns in fields[7:])), exact | sizes)


def lstat(path: Any, **descriptors: Any) -> os.stat_result:
    return stat(path, follow_symlinks=False, **descriptors)


def access(path: Any, mode: int, **_: Any) -> bool:
    try:
        return stat(path).st_mode >> 6 & mode == mode
    except OSError:
        return False


def readlink(path: Any, **descriptors: Any) -> Any:
    _no_descriptors(descriptors)
    return _like(path, folder.name("readlink", path))


class DirEntry:
    def __init__(self, parent: Any, name: str, kind: str) -> None:
        self.name = _like(parent, name)
        self.path = os.path.join(parent, self.name)
        self._kind = kind

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return f"<DirEntry {self.name!r}>"

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) if follow_symlinks and self.is_symlink() else self._kind == "folder"

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) if follow_symlinks and self.is_symlink() else self._kind == "file"

    def is_symlink(self) -> bool:
        return self._kind == "link"

    def is_junction(self) -> bool:
        return False

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return lstat(self.path).st_ino


class Scan:
    """What `os.scandir` gives."""

    def __init__(self, path: Any = None) -> None:
        parent = "." if path is None else os.fspath(path)
        streams.settle(parent, beneath=True)
        entries = folder.look("list", parent)
        if entries is None:
            listed = folder.call("list_files", parent, path=folder.name("name", parent))[0]
            entries = [(entry["name"], entry["kind"]) for entry in listed]
        self._entries = (DirEntry(parent, os.fsdecode(name), kind) for name, kind in entries)

    def __iter__(self) -> Iterator[DirEntry]:
        return self

    def __next__(self) -> DirEntry:
        return next(self._entries)

    def __enter__(self) -> "Scan":
        return self

    def close(self, *_: object) -> None:
        self._entries.close()

    __exit__ = close


def chdir(path: Any) -> None:
    name = folder.name("name", path)
    if not modes.S_ISDIR(stat(path).st_mode):
        raise error(errno.ENOTDIR, os.fspath(path))
    folder.subfolder = name


def mkdir(path: Any, mode: int = 0o777, **descriptors: Any) -> None:
    _no_descriptors(descriptors)
    if os.path.lexists(path):
        raise error(errno.EEXIST, os.fspath(path))
    folder.call("make_folder", path, path=folder.name("change", path), permissions=None if mode == 0o777 else mode)


def _delete(kind: str | None) -> Callable[..., None]:
    def delete(path: Any, **descriptors: Any) -> None:
        _no_descriptors(descriptors)
        name = folder.name("change", path)
        is_folder = modes.S_ISDIR(lstat(path).st_mode)
        if is_folder != bool(kind):
            raise error(errno.EISDIR if is_folder else errno.ENOTDIR, os.fspath(path))
        still_open = streams.settle(path, beneath=True)
        folder.call("delete", path, path=name, kind=kind)
        for file in still_open:
            file.target = None

    return delete


def rename(src: Any, dst: Any, **descriptors: Any) -> None:
    _no_descriptors(descriptors)
    source, destination = folder.name("change", src), folder.name("change", dst)
    lstat(src)
    replaced, moved = streams.settle(dst), streams.settle(src, beneath=True)
    folder.call("move", src, source=source, destination=destination)
    for file in replaced + moved:
        file.target = destination + file.target.removeprefix(source) if file.target and file in moved else None


def symlink(src: Any, dst: Any, target_is_directory: bool = False, **descriptors: Any) -> None:
    _no_descriptors(descriptors)
    folder.call("link", dst, path=folder.name("change", dst), target=os.fsdecode(src))


def link(src: Any, *_: Any, **__: Any) -> None:
    raise error(errno.EPERM, os.fspath(src), "Hard links cannot be made here. Copy the file")


def _set_attributes(path: Any, follow_symlinks: bool, **attributes: object) -> None:
    if isinstance(path, int):
        path = streams.by_number(path).name
    if not modes.S_ISLNK(stat(path, follow_symlinks=follow_symlinks).st_mode):
        folder.call("set_attributes", path, path=folder.name("name", path), **attributes)


def chmod(path: Any, mode: int, *, follow_symlinks: bool = True, **descriptors: Any) -> None:
    _no_descriptors(descriptors)
    _set_attributes(path, follow_symlinks, permissions=modes.S_IMODE(mode))


def utime(path: Any, times: Any = None, *, ns: Any = None, follow_symlinks: bool = True, **descriptors: Any) -> None:
    _no_descriptors(descriptors)
    _set_attributes(path, follow_symlinks, times=[each / 1e9 for each in ns] if ns else times and list(times))


def truncate(path: Any, length: int) -> None:
    if isinstance(path, int):
        streams.by_number(path).truncate(length)
    else:
        with streams.open_stream(path, "rb+") as file:
            file.truncate(length)


def open_descriptor(path: Any, flags: int, mode: int = 0o777, **descriptors: Any) -> int:
    _no_descriptors(descriptors)
    file = streams.open_file(path, flags)
    if isinstance(file, int):
        return file
    file.permissions = None if mode == 0o666 else mode
    streams.descriptors[file.number] = file
    return file.number


def close(descriptor: int) -> None:
    file = streams.by_number(descriptor)
    streams.descriptors.pop(descriptor, None)
    file.close()


def _copy(src: Any, dst: Any, keep: str | None, follow_symlinks: bool) -> Any:
    if keep is not None and os.path.isdir(dst):
        dst = os.path.join(dst, os.path.basename(src))
    if not follow_symlinks and os.path.islink(src):
        symlink(readlink(src), dst)
        return dst
    if modes.S_ISDIR(stat(src).st_mode):
        raise error(errno.EISDIR, os.fspath(src))
    streams.settle(dst)
    source, destination = folder.name("name", src), os.fsdecode(folder.look("write", dst)[0])
    if source == destination:
        raise shutil.SameFileError(f"{src!r} and {dst!r} are the same file")
    folder.call("copy", src, source=source, destination=destination, keep=keep or None)
    return dst


def copyfile(src: Any, dst: Any, *, follow_symlinks: bool = True) -> Any:
    return _copy(src, dst, None, follow_symlinks)


def copy(src: Any, dst: Any, *, follow_symlinks: bool = True) -> Any:
    return _copy(src, dst, "permissions", follow_symlinks)


def copy2(src: Any, dst: Any, *, follow_symlinks: bool = True) -> Any:
    return _copy(src, dst, "all", follow_symlinks)


def copystat(src: Any, dst: Any, *, follow_symlinks: bool = True) -> None:
    status = stat(src, follow_symlinks=follow_symlinks)
    times = [status.st_atime, status.st_mtime]
    _set_attributes(dst, follow_symlinks, permissions=modes.S_IMODE(status.st_mode), times=times)


def rmtree(
    path: Any, ignore_errors: bool = False, onerror: Any = None, *, onexc: Any = None, **descriptors: Any
) -> None:
    try:
        _delete("tree")(path, **descriptors)
    except OSError as failure:
        if onexc or onerror:
            (onexc or onerror)(os.rmdir, path, failure if onexc else sys.exc_info())
        elif not ignore_errors:
            raise


def which(cmd: Any, mode: int = os.X_OK, path: Any = None) -> str | None:
    if "/" in os.fsdecode(cmd):
        return cmd if os.path.isfile(cmd) and access(cmd, mode) else None
    return os.fsdecode(folder.look("which", cmd)) or None


def adapt_libraries() -> None:
    """A copy or a tree's deletion is then one call, and so one question."""
    library_copy2 = shutil.copy2
    vars(shutil).update({each.__name__: each for each in (copyfile, copy, copy2, copystat, rmtree, which)})
    for function in (shutil.copytree, shutil.move):
        function.__defaults__ = tuple(copy2 if each is library_copy2 else each for each in function.__defaults__ or ())
    tempfile.tempdir = folder.spellings[0] if folder.spellings else None


ROUTES: dict[str, Callable[..., Any]] = {
    "io.open": streams.open_stream,
    **{f"os.{each.__name__}": each for each in (stat, lstat, access, readlink, chdir, mkdir, rename, symlink, link)},
    **{f"os.{each.__name__}": each for each in (chmod, utime, truncate, close)},
    "os.getcwd": lambda: folder.cwd,
    "os.scandir": Scan,
    "os.listdir": lambda path=None: [entry.name for entry in Scan(path)],
    "os.remove": _delete(None),
    "os.unlink": _delete(None),
    "os.rmdir": _delete("folder"),
    "os.replace": rename,
    "os.open": open_descriptor,
    "os.read": lambda descriptor, size: streams.by_number(descriptor).read(size),
    "os.write": lambda descriptor, data: streams.by_number(descriptor).write(data),
    "os.lseek": lambda descriptor, offset, whence: streams.by_number(descriptor).seek(offset, whence),
    "os.fsync": lambda file: (streams.by_number(file) if isinstance(file, int) else file).flush(),
    "os.fstat": stat,
    "os.ftruncate": truncate,
    "os.fchmod": chmod,
    **dict.fromkeys(("os.chown", "os.lchown"), lambda *_, **__: None),  # or tarfile would set no modes
    "os.system": processes.system,
    "os.popen": processes.popen,
}
