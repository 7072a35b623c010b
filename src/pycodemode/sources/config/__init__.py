"""The config files of MCP clients, as their users have them, and our own settings inside them."""

from pycodemode.sources.config.reader import Config, Entry, read_config
from pycodemode.sources.config.settings import Settings

__all__ = ["Config", "Entry", "Settings", "read_config"]
