"""Makes outside text fit to store."""

import re

# PostgreSQL's text holds no NUL, and UTF-8 no lone surrogate.
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str, limit: int) -> str:
    """At most `limit` characters, the last of them an ellipsis where some were cut."""
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    return UNSTORABLE.sub("\ufffd", text)
