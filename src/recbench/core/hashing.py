"""SHA-256 of text and JSON values, as every stored format defines it."""

import hashlib
import json

_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def canonical_json(value: object) -> str:
    return _ENCODER.encode(value)


def sha256_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def sha256_text(text: str) -> str:
    return sha256_bytes(text.encode())


def sha256_json(value: object) -> str:
    return sha256_text(canonical_json(value))


def well_formed(text: str) -> str:
    """`text` with lone surrogates replaced. JSON can spell them, but UTF-8 cannot hash them."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
