"""`%load_ext pycodemode`: `%%exec` cells, and `tools` in the notebook itself."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """IPython calls this."""
    from pycodemode.frontends.jupyter.magics import install

    install(shell)
