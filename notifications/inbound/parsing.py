"""Parses a mail within fixed limits, and reads its headers."""

import codecs
import re
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.parser import BytesParser
from email.policy import Compat32
from email.utils import getaddresses
from hashlib import sha256
from typing import Any

MAX_BYTES = 25 * 1024 * 1024
MAX_LINES = 500_000
MAX_PARTS = 100
MAX_NESTING = 10
MAX_HEADER_BYTES = 256 * 1024
MAX_HEADER_LENGTH = 4_000

# Mail clients label text with the first of these and write the second, which has more characters.
SUPERSETS = {
    "us-ascii": "utf-8",
    "iso-8859-1": "cp1252",
    "iso-8859-8-i": "iso-8859-8",
    "iso-2022-jp": "iso-2022-jp-ext",
    "shift_jis": "cp932",
    "windows-31j": "cp932",
    "windows-874": "cp874",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "euc-kr": "cp949",
    "ks_c_5601-1987": "cp949",
}


class TooLarge(Exception):
    """A mail is past a limit on its size or its nesting."""


class RawHeaders(Compat32):
    """Leaves headers as text. The newer policies parse them, and raise all sorts of errors on malformed ones."""

    def header_source_parse(self, sourcelines: list[str]) -> tuple[str, str]:
        name, value = super().header_source_parse(sourcelines)
        # Cut short, since Python takes quadratic time over a header's parameters.
        value = re.sub("[\r\n]", "", value[:MAX_HEADER_LENGTH]).strip()
        return name, value.encode(errors="surrogateescape").decode(errors="replace")


class Part(Message):
    """Stops the parser at the first part that is past a limit."""

    depth = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.all_parts = [self]

    def attach(self, payload: Any) -> None:
        payload.depth, payload.all_parts = self.depth + 1, self.all_parts
        self.all_parts.append(payload)
        if payload.depth > MAX_NESTING or len(self.all_parts) > MAX_PARTS:
            raise TooLarge
        super().attach(payload)

    def set_payload(self, payload: Any, charset: Any = None) -> None:
        if self.get("Content-Transfer-Encoding", "").lower() == "quoted-printable":
            # RFC 2045 lets a server pad lines with spaces. Python then misses the "=" that joins two of them.
            payload = re.sub(r"=[ \t]*(\r\n|\r|\n)", "=\n", payload)
        super().set_payload(payload, charset)

    def get_boundary(self, failobj: Any = None) -> Any:
        try:
            return super().get_boundary(failobj)
        except (TypeError, ValueError):  # a parameter in a malformed encoding of RFC 2231
            return failobj


def headers_of(raw: bytes) -> Message:
    """Parse only the headers, which is all that a stranger's mail costs."""
    start = raw[:MAX_HEADER_BYTES]
    return BytesParser(policy=RawHeaders()).parsebytes(start, headersonly=True)


def whole(raw: bytes) -> Message:
    if len(raw) > MAX_BYTES or raw.count(b"\n") + raw.count(b"\r") - raw.count(b"\r\n") > MAX_LINES:
        raise TooLarge
    return BytesParser(Part, policy=RawHeaders()).parsebytes(raw)


def body_hash(raw: bytes, headers: Message) -> str:
    """Hash a mail's body, apart from its line ends and its MIME boundaries, which a provider may write anew."""
    body = raw.replace(b"\r", b"").partition(b"\n\n")[2]
    if headers.get_content_maintype() == "multipart":
        body = re.sub(rb"(?m)^--.*|boundary=.*", b"", body)
    return sha256(body.strip()).hexdigest()


def decoded(content: bytes, charset: str | None) -> str:
    charset = (charset or "utf-8").lower()
    with suppress(LookupError, ValueError):  # a charset that Python does not know
        codec = codecs.lookup(SUPERSETS.get(charset, charset)).name
        if codec != "punycode":  # It is no charset, and takes quadratic time.
            return content.decode(codec, errors="replace")
    return content.decode(errors="replace")


def addresses_in(headers: Message, *names: str) -> list[str]:
    found = []
    for value in (value for name in names for value in headers.get_all(name, [])):
        with suppress(RecursionError):  # Comments can be nested without end.
            found += [address for _name, address in getaddresses([value]) if "@" in address]
    return found


def subject_of(headers: Message) -> str:
    subject = headers.get("Subject", "")
    with suppress(HeaderParseError):
        subject = "".join(
            part if isinstance(part, str) else decoded(part, charset or "raw-unicode-escape")
            for part, charset in decode_header(subject)
        )
    return " ".join(subject.split())
