"""A token count that needs no tokenizer."""

import re

_PIECE = re.compile(
    r"[^\w\s]?[A-Z]?[a-z]{1,8}|_[a-z]{1,8}|[A-Z]{1,4}|[0-9]{1,3}|[!-/:-@\[-`{-~]{1,3}\n*|\s{2,}|\n|[^\x00-\x7f]"
)


def estimate_tokens(text: str) -> int:
    return len(_PIECE.findall(text))
