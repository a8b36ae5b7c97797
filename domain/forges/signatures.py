"""The HMAC with which a forge signs its callback."""

import hmac
from collections.abc import Iterable


def is_signed(body: bytes, signature: bytes | str, secrets: Iterable[str]) -> bool:
    given = (signature.encode() if isinstance(signature, str) else signature).removeprefix(b"sha256=").lower()
    return any(
        hmac.compare_digest(hmac.digest(secret.encode(), body, "sha256").hex().encode(), given)
        for secret in secrets
    )
