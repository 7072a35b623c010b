"""Tools, their Python names and declarations, search, and observed shapes."""
