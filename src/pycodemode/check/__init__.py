"""The check that rejects a wrong script before its first call."""
