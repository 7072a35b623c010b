"""The magics, and the names that the extension gives the notebook."""

import argparse
import re
import shlex
import sys
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

from pycodemode import BlockingCodeMode, CodeMode, CodeModeError, Media, Policy, Result, Tool
from pycodemode.frontends.cli.terminal import printable
from pycodemode.frontends.jupyter.approvals import ANSWERS, ask
from pycodemode.frontends.jupyter.calls import DirectCalls
from pycodemode.frontends.jupyter.display import media_bundle, show
from pycodemode.frontends.jupyter.notebook import Notebook, Reach
from pycodemode.frontends.jupyter.tools import Tools
from pycodemode.frontends.jupyter.views import Matches
from pycodemode.worker.results import ToolError

# A use of a magic that waits for the host, as IPython has translated it.
_WAITING_MAGIC = re.compile(r"^(\s*)(?=get_ipython\(\)\.run_(?:cell|line)_magic\('(?:exec|resume|fetch)', )")
_WITH_ACCOUNT = re.compile(r"""\btools\.(\w+)\[["']([^"']*)(?:["']\]\.(\w*))?$""")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage()}")


_SETUP = _Parser(prog="%pycodemode", add_help=False)
_SETUP.add_argument("config", nargs="?", metavar="CONFIG")
_SETUP.add_argument("--config", dest="named_config", metavar="FILE")
_SETUP.add_argument("--allow", action="append", default=[], metavar="GLOB")
_SETUP.add_argument("--import", action="append", default=[], dest="imports", metavar="MODULE")
_SETUP.add_argument("--state", metavar="PLACE")
_SETUP.add_argument("--unconfined", action="store_true")
_SETUP.add_argument("--attach", metavar="VARIABLE")
_SETUP.add_argument("--session", metavar="NAME")


@contextmanager
def _as_usage_error() -> Iterator[None]:
    """IPython shows one of these without a traceback."""
    try:
        yield
    except CodeModeError as error:
        raise UsageError(str(error)) from None


class Extension:
    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._current: tuple[Notebook, DirectCalls] | None = None
        self._given: dict[str, object] = {}

    @property
    def notebook(self) -> Notebook:
        return self._started()[0]

    def _started(self) -> tuple[Notebook, DirectCalls]:
        return self._current or self._use(Notebook(BlockingCodeMode(), owned=True))

    def _use(self, notebook: Notebook) -> tuple[Notebook, DirectCalls]:
        if self._current and self._current[0].host is notebook.host:
            notebook.owned = self._current[0].owned
        elif self._current:
            self._current[0].close()
        self._current = notebook, DirectCalls(notebook)
        self.give(codemode=notebook.host)
        return self._current

    def give(self, **names: object) -> None:
        """Put names into the notebook, but never over a variable of the user's."""
        variables = self._shell.user_ns
        for name, value in names.items():
            if variables.get(name, value) is value or variables[name] is self._given.get(name, value):
                variables[name] = self._given[name] = value
            else:
                print(f"pycodemode leaves your variable `{name}` as it is, and does not add its own.", file=sys.stderr)

    def pycodemode(self, line: str) -> None:
        """Start the notebook's host, closing any that this magic started before. It is the variable `codemode`.

        %pycodemode [CONFIG] [--allow GLOB]... [--import MODULE]... [--state PLACE] [--unconfined] [--session NAME]
        %pycodemode --attach VARIABLE [--session NAME]

        --attach uses a CodeMode or BlockingCodeMode of yours. --session keeps the cells' variables across restarts.
        """
        try:
            args = _SETUP.parse_args(shlex.split(line, comments=True))
        except ValueError as error:
            _SETUP.error(str(error))
        with _as_usage_error():
            config = args.named_config or args.config
            if args.attach is None:
                host: object = BlockingCodeMode(
                    config,
                    policy=Policy(allow=args.allow),
                    imports=args.imports,
                    state=args.state,
                    sandbox="unconfined" if args.unconfined else "confined",
                )
            elif config or args.allow or args.imports or args.state or args.unconfined:
                raise UsageError("An attached host has its own settings. Give them where you make it.")
            else:
                host = self._shell.user_ns.get(args.attach)
            if not isinstance(host, CodeMode | BlockingCodeMode):
                raise UsageError(f"{args.attach} is not a variable that holds a CodeMode or a BlockingCodeMode.")
            self._use(Notebook(host, args.session or None, owned=args.attach is None))
        for name, problem in host.sources.items():
            if problem:
                print(printable(f"{name}: {problem}"), file=sys.stderr)

    def exec(self, line: str, cell: str) -> object:
        """Run the cell as a model's script: checked, confined, and with the variables of earlier %%exec cells.

        %%exec [VARIABLE]

        The notebook's VARIABLE gets the Result.
        """
        if (name := line.strip()) and not name.isidentifier():
            raise UsageError("The script starts on the line after %%exec, which takes only a name for its Result.")
        session = self.notebook.session
        return self.notebook.perform(lambda reach: self._see_through(reach, session.exec(cell), cell, name))

    def resume(self, line: str) -> object:
        """Go on with a paused %%exec cell.

        %resume [yes|no|run|session|always]

        With no answer it takes one given by `pycodemode approve`, or else asks again.
        """
        if (word := line.strip().lower()) and word not in ANSWERS:
            raise UsageError("%resume takes yes, no, run, session or always.")
        session = self.notebook.session
        return self.notebook.perform(lambda reach: self._see_through(reach, session.resume(ANSWERS.get(word))))

    async def _see_through(
        self, reach: Reach, run: Coroutine[Any, Any, Result], code: str = "", name: str = ""
    ) -> None:
        with _as_usage_error():
            result = await reach(run)
            while result.question and (answer := ask(result.question)) is not None:
                result = await reach(self.notebook.session.resume(answer))
        show(result, code)
        if result.status == "paused":
            print("In this notebook: %resume yes, or %resume no.")
        if name:
            self._shell.user_ns[name] = result

    def fetch(self, line: str) -> object:
        """Copy variables of the %%exec cells into the notebook, in their JSON form.

        %fetch NAME...
        """
        if not (names := line.replace(",", " ").split()):
            raise UsageError("Name the script's variables, as in: %fetch issues")

        async def copy(reach: Reach) -> None:
            values = {}
            for name in names:
                try:
                    values[name] = await reach(self.notebook.session.variable(name))
                except (LookupError, CodeModeError) as error:
                    raise UsageError(f"{name} cannot be fetched: {error}") from None
            self._shell.user_ns.update(values)

        return self.notebook.perform(copy)

    def search(self, query: str, limit: int = 10) -> Matches:
        """The tools that best match some keywords, as a list that shows as a table."""
        return Matches(self.notebook.host.search(query, limit))

    def call(self, tool: Tool, arguments: dict[str, Any]) -> Coroutine[Any, Any, Any]:
        return self._started()[1].call(tool, arguments)

    def complete_account(self, _: str) -> list[str]:
        """Completion inside and after `["account"]`, where IPython will not evaluate the object."""
        typed = _WITH_ACCOUNT.search(self._shell.Completer.text_until_cursor)
        if not (typed and self._current):
            return []
        server, account, tool = typed.groups()
        accounts = (catalog := self.notebook.catalog).account_names(server)
        if tool is None:
            return [name for name in accounts if name.startswith(account)]
        names = catalog.tool_names(server, account) if account in accounts else []
        return [f".{name}" for name in names if name.startswith(tool)]

    def __call__(self, lines: list[str]) -> list[str]:
        """Rewrite a cell. An asynchronous host shares the kernel's loop, which a magic would block: the cell awaits."""
        if self._current and self._current[0].is_async:
            return [_WAITING_MAGIC.sub(r"\1await ", line) for line in lines]
        return lines


def install(shell: InteractiveShell) -> None:
    """Loading again keeps the host and its session."""
    extension = next((each for each in shell.input_transformers_post if isinstance(each, Extension)), None)
    if extension is None:
        shell.input_transformers_post.append(extension := Extension(shell))
        shell.Completer.custom_matchers.append(extension.complete_account)
    shell.register_magic_function(extension.exec, "cell")
    for magic in (extension.pycodemode, extension.resume, extension.fetch):
        shell.register_magic_function(magic, "line")
    tools = Tools(lambda: extension.notebook.catalog, extension.call)
    extension.give(tools=tools, search=extension.search, ToolError=ToolError)
    assert shell.display_formatter is not None
    shell.display_formatter.mimebundle_formatter.for_type(Media, media_bundle)
    shell.display_formatter.ipython_display_formatter.for_type(Result, show)
