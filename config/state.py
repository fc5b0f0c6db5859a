"""The folder in which a development site keeps its database and generated secrets."""

import os
import secrets
import tempfile
from base64 import urlsafe_b64encode
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

BASE_DIR = Path(__file__).resolve().parent.parent
STATE_DIR = Path(os.environ.get("STATE_DIR") or BASE_DIR / "var").resolve()

P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


def state_path(name: str) -> Path:
    STATE_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    return STATE_DIR / name


def kept_secret(name: str, generate: Callable[[], str] = secrets.token_urlsafe) -> str:
    """The secret in the file `name`, generated the first time that it is asked for."""
    path = state_path(name)
    if not path.exists():
        # A link never overwrites, so processes that start together agree on one whole value.
        with tempfile.NamedTemporaryFile("w", dir=STATE_DIR) as draft, suppress(FileExistsError):
            draft.write(generate())
            draft.flush()
            os.link(draft.name, path)
    return path.read_text().strip()


def new_vapid_key() -> str:
    """A P-256 private key is any number from 1 up to the order of the curve."""
    number = 1 + secrets.randbelow(P256_ORDER - 1)
    return urlsafe_b64encode(number.to_bytes(32)).rstrip(b"=").decode()
