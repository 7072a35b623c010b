"""Files that the host or git would later act on. Landlock cannot carve them out of a folder that it allows, so they are
recorded before a command, and put back after it.
"""

import contextlib
import os
import re
import stat
from collections.abc import Iterator, Sequence

from pycodemode.sources.computer.folder import Folder

Entry = tuple[int, bytes]  # its mode, and its content or link target
Record = dict[str, Entry]

ASIDE = ".rejected"
_MAX_BYTES = 32 * 2**20
_MAX_DEPTH = 12
_GIT_FILES = ("config", "config.worktree", "commondir")
# What `git init`, `git config user.name` and a tracking branch write. None of it names a program or another file.
_PLAIN_SETTINGS = {
    "core": "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks autocrlf",
    "user": "name email",
    "init": "defaultbranch",
    "branch": "merge",
}


def record(folder: Folder, kept: Sequence[str]) -> Record:
    """`kept` are the host's own files. Repositories are looked for at the top and one level down."""
    found: Record = {}
    tops = ["", *(f"{name}/" for name, kind in _entries(folder, ".") if kind == "folder" and name != ".git")]
    gits = [f"{top}.git" for top in tops if os.path.lexists(f"{folder.root}/{top}.git")]
    for path in (*kept, *(path for git in gits for path in _git_files(folder, git))):
        with contextlib.suppress(FileNotFoundError):
            found[path] = _entry(folder, path)
    return found


def restore(folder: Folder, kept: Sequence[str], before: Record) -> list[str]:
    """Undo what matters, and return its paths. What stood in the way is kept under another name."""
    after = record(folder, kept)
    changed = sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
    undone = [path for path in changed if path in kept or not _is_harmless(folder, path, before, after.get(path))]
    for number, path in enumerate(undone):
        try:
            _put_back(folder, path, before.get(path))
        except OSError as error:
            undone[number] += f" (which could NOT be put back: {error.strerror})"
    return undone


def _entries(folder: Folder, path: str) -> list[tuple[str, str]]:
    try:
        return folder.entries(path)
    except OSError:
        return []


def _is_folder(folder: Folder, path: str) -> bool:
    """One that can be listed. A folder made unlistable could hide a hook, so it counts as a change."""
    try:
        return stat.S_ISDIR(folder.stat(path).st_mode) and os.access(f"{folder.root}/{path}", os.R_OK | os.X_OK)
    except OSError:
        return False


def _git_files(folder: Folder, git: str, depth: int = 0) -> Iterator[str]:
    if not _is_folder(folder, git) or depth > _MAX_DEPTH:
        yield git  # a link, or a file that points to the real one
        return
    yield from (f"{git}/{name}" for name in _GIT_FILES)
    yield from _hooks(folder, f"{git}/hooks")
    inner = _entries(folder, git)
    names = {name for name, _ in inner}
    # A submodule's name may have slashes, so a folder that is no repository may hold some.
    for name, kind in inner:
        if kind in ("folder", "link") and (name in ("modules", "worktrees") or (depth and "HEAD" not in names)):
            yield from (path for path in _git_files(folder, f"{git}/{name}", depth + 1) if ASIDE not in path)


def _hooks(folder: Folder, path: str) -> Iterator[str]:
    """A hook may run other files there, as in `pre-commit.d`."""
    if not _is_folder(folder, path) or path.count("/") > _MAX_DEPTH:
        yield path
        return
    for name, _ in _entries(folder, path):
        if not name.endswith(".sample") and ASIDE not in name:
            yield from _hooks(folder, f"{path}/{name}")


def _entry(folder: Folder, path: str) -> Entry:
    try:
        mode = folder.stat(path).st_mode
        if stat.S_ISLNK(mode):
            return mode, os.fsencode(folder.read_link(path))
        with folder.open(path) as file:
            return mode, file.read(min(os.fstat(file.fileno()).st_size, _MAX_BYTES) + 1)
    except FileNotFoundError:
        raise
    except OSError:  # a folder, something unreadable, or a link on the way
        if not os.path.lexists(f"{folder.root}/{path}"):
            raise FileNotFoundError from None
        return 0, b""


def _is_harmless(folder: Folder, path: str, before: Record, new: Entry | None) -> bool:
    old, name = before.get(path), os.path.basename(path)
    if new is None:  # gone with its whole repository
        repository = os.path.dirname(path).partition("/hooks")[0] if name != ".git" else path
        return not os.path.lexists(f"{folder.root}/{repository}")
    if old is None and any(entry == new and os.path.basename(other) == name for other, entry in before.items()):
        return True  # moved with its repository
    if name == "config" and stat.S_ISREG(new[0]) and len(new[1]) <= _MAX_BYTES:
        return _weighty(new[1], is_new=old is None) == _weighty(old[1] if old else b"", is_new=False)
    return False


def _weighty(config: bytes, *, is_new: bool) -> list[tuple[str, str]]:
    """The lines of a git config, with their sections, less the plain ones. Whatever is not understood stays in."""
    lines, header, section = [], "", ""
    for line in re.split(r"(?<!\\)(?<!\\\r)\n", config.decode(errors="surrogateescape")):
        line = line.strip(" \t\r")
        if match := re.fullmatch(r'\[(\w+)( "[^"\\\n]*")?\]', line):
            header, section = line, match[1].lower()
            continue
        key, value = match.groups() if (match := re.fullmatch(r"(\w+) = ([^\\]*)", line)) else ("", "")
        is_plain = (
            key.lower() in _PLAIN_SETTINGS.get(section, "").split()
            or ((section, key) == ("branch", "remote") and re.fullmatch(r"[\w-]+|\.", value))
            or (is_new and section == "remote" and key in ("url", "fetch") and "::" not in value)  # a clone
        )
        if line and not is_plain:
            lines.append((header, line))
            if "[" in line or "\\" in line:  # git may see another section here than we do
                section = ""
    return lines


def _put_back(folder: Folder, path: str, old: Entry | None) -> None:
    parts = path.split("/")
    for above in ("/".join(parts[:count]) for count in range(1, len(parts))):
        if not _is_folder(folder, above):
            _set_aside(folder, above)
            folder.make_folder(above)
    _set_aside(folder, path)
    if old and stat.S_ISLNK(old[0]):
        folder.link(path, os.fsdecode(old[1]))
    elif old and old[0]:
        folder.write(path, old[1], "create", 0o600)
        folder.set_attributes(path, old[0])


def _set_aside(folder: Folder, path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        folder.move(path, f"{path}{ASIDE}-{os.urandom(3).hex()}")
