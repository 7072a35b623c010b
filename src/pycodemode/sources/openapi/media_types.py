"""What a media type says about a body."""

import re

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
BYTES = "application/octet-stream"

_JSON = re.compile(r"[\w*.-]+/(?:[\w*.-]+\+)?json")
_TEXT = re.compile(r"text/.*|application/(?:.*\+)?(?:x-)?(?:xml|yaml|ndjson|jsonl|javascript|graphql|sql|csv|jwt)")
_SENDABLE = re.compile(r"[\w.+-]+/[\w.+-]+(?: *;[ -~]*[!-~])?", re.ASCII)


def essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return bool(_JSON.fullmatch(essence(media_type)))


def is_text(media_type: str) -> bool:
    return is_json(media_type) or essence(media_type) == FORM or bool(_TEXT.fullmatch(essence(media_type)))


def is_sendable(media_type: str) -> bool:
    """One type, not a range such as `image/*`, and safe in a header."""
    return bool(_SENDABLE.fullmatch(media_type))
