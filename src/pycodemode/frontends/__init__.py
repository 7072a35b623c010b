"""Thin layers on the public names."""
