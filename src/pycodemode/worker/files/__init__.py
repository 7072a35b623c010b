"""A `Computer`'s folder, behind Python's own `open`, `os` and `shutil`.

The worker has no access to the folder. Every look is a request to the host and every change is a call, with the
contents inside, so a person sees what is to be written, and a replay is fed what the first run read.

Most of this package loads on first use, so that sessions without a folder do not carry it.
"""

from pycodemode import wire
from pycodemode.worker.files.host import folder
from pycodemode.worker.files.routing import begin, install, routes
from pycodemode.worker.language import Language

__all__ = ["begin", "finish", "folder", "install", "set_subfolder", "use"]


def use(order: wire.UseFolder, language: Language) -> None:
    from pycodemode.worker.files import functions, processes

    folder.use(order)
    routes.update(functions.ROUTES)
    functions.adapt_libraries()
    language.allow_computer({"subprocess": processes})


def set_subfolder(name: str) -> None:
    folder.subfolder = name


def finish(*, failed: bool) -> None:
    """At the end of a script, do what Python would on exit: let commands run, and write what is unwritten."""
    if routes:
        from pycodemode.worker.files import processes, streams

        processes.finish(run=not failed)
        streams.finish(failed=failed)
