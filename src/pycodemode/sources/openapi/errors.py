"""Faults that the source turns into a `SourceError`, with the document or the operation named."""


class BadDocument(Exception):
    """The document, or a part of it, cannot be used. The message goes on from the document's name."""


class BadArgument(Exception):
    """The call cannot be sent as it is. The message is for the model."""
