"""Takes the quoted mail and the signature off a reply."""

import quotequail

from notifications.inbound.lines import Line
from notifications.inbound.original import Original


def typed_text(lines: list[Line], original: Original) -> str:
    parts = quotequail.quote("\n".join(line.text[:1000] for line in lines), quote_intro_line=True)
    above = lines[: parts[0][1].count("\n") + 1] if parts[0][1] else []
    return "\n".join(line.text for line in above).partition("\n-- \n")[0].strip()
