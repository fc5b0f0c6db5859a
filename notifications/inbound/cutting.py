"""Takes the quoted mail and the signature off a reply. Where in doubt, text stays."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from notifications.delivery.channels.email.checksums import words_of
from notifications.inbound import headings
from notifications.inbound.lines import SIGNATURE_MARK, Line
from notifications.inbound.original import NEARLY_ALL, Original, Quote

MAX_SIGNATURE_LINES = 10
# What a phone's mail app puts under the text until its owner changes it.
DEVICE = r"(?:iPhone|iPad|Android|iOS|Mac|Windows|Galaxy)"
APP_SIGNATURE = re.compile(
    rf"""(?: (?:Sent\ from\ my|Enviado\ desde\ mi|Envoyé\ de\ mon|Inviato\ da
               |Verstuurd\ vanaf\ mijn|Enviado\ do\ meu|Отправлено\ с|发自我的)
             \ ?{DEVICE}
           | Von\ meinem\ {DEVICE}\ gesendet
           | {DEVICE}から送信
           | Sent\ from\ Yahoo\ Mail\ (?:for|on)\ {DEVICE}
           | Sent\ with\ \[?Proton\ Mail\S*\ secure\ email\.
           | (?:Get|Sent\ from|Obtener|Télécharger|Gesendet\ von)\ Outlook\ (?:for|para|pour|für)\ {DEVICE}
           | Outlook\ für\ {DEVICE}\ beziehen
         ) (?:\ ?<https?://\S+>)?""",
    re.VERBOSE,
)


def typed_text(lines: Sequence[Line], original: Original) -> str:
    """Give all that is above the quoted mail, and what the user typed within it or below it."""
    heading = headings.find(lines, original)
    start, stop = (heading.start, heading.stop) if heading else (0, 0)
    rest = lines[stop:]
    marked = original.find_in({index: line.text for index, line in enumerate(rest) if line.quoted})
    any_line = original.find_in({index: line.text for index, line in enumerate(rest)})
    if heading and next((line.quoted for line in rest if line.content), False):
        dropped = marked_quote(rest, marked, has_heading=heading.is_certain)
    elif (heading or any_line.is_whole) and marked.words < NEARLY_ALL * any_line.words:
        dropped = unmarked_quote(rest, any_line, original, has_heading=bool(heading))
    else:
        dropped = marked_quote(rest, marked, has_heading=False)
    if heading and not dropped and any(line.content for line in rest):
        start = stop = 0  # It is the heading of another mail, which the user has pasted.
    passages = [[line.text for line in lines[:start]], *passages_between(lines[stop:], dropped)]
    texts = (trimmed(without_signature(passage)) for passage in passages)
    return "\n\n".join(filter(None, texts))


def marked_quote(lines: Sequence[Line], ours: Quote, has_heading: bool) -> set[int]:
    """Find our mail among the lines that start with ">". A user may type those too, or type on one of ours."""
    runs = groupby(range(len(lines)), lambda index: lines[index].quoted)
    blocks = [list(block) for quoted, block in runs if quoted]
    # In a reply to the user's own reply, what lies between our lines has been posted before.
    is_nested = all(re.match("> ?>", lines[index].text) for index in ours.lines)
    dropped: set[int] = set()
    for block in blocks:
        is_first = has_heading and block is blocks[0]
        if is_first or not ours.lines.isdisjoint(block) or not any(words_of(lines[at].text) for at in block):
            dropped.update(block)
    if ours.is_whole and not is_nested:
        # Only within it: a mail filter may have put its own lines above and below.
        unknown = set(range(min(ours.lines), max(ours.lines))) - ours.lines
        return dropped - {index for index in unknown if words_of(lines[index].text)}
    return dropped if ours.lines or has_heading else set()


def unmarked_quote(lines: Sequence[Line], ours: Quote, original: Original, has_heading: bool) -> set[int]:
    """Find our mail where nothing marks its lines, as under Outlook's heading."""
    edges = [-1, *sorted(ours.lines), len(lines)]
    gaps = [range(start + 1, stop) for start, stop in pairwise(edges)]
    # Between the heading and our first line stands a mail filter's warning, or an earlier reply of the user's.
    typed: set[int] = set()
    for gap in gaps[has_heading and ours.has_start :]:
        texts = {index: lines[index].text for index in gap if not is_decoration(lines[index], original)}
        if any(words_of(text) or original.has_foreign_link(text) for text in texts.values()):
            typed.update(texts)
    return set(range(len(lines))) - typed


def is_decoration(line: Line, original: Original) -> bool:
    """Say whether a line is one of our links or rules, which have no words to go by."""
    is_link_or_rule = "://" in line.text or "cid:" in line.text or re.fullmatch(r"[-_=]{20,}", line.content)
    return bool(is_link_or_rule) and not words_of(line.text) and not original.has_foreign_link(line.text)


def passages_between(lines: Sequence[Line], dropped: set[int]) -> Iterator[list[str]]:
    for is_dropped, run in groupby(range(len(lines)), dropped.__contains__):
        if not is_dropped:
            yield [lines[index].text for index in run]


def without_signature(passage: list[str]) -> list[str]:
    """Cut only what a mail client marks or adds itself. "Thanks," or "--" may be followed by more of the reply."""
    filled = [index for index, text in enumerate(passage) if text.strip()]
    for index in reversed(filled[-MAX_SIGNATURE_LINES - 1 :]):
        if passage[index].replace("\xa0", " ") == SIGNATURE_MARK:
            return passage[:index]
    if filled and APP_SIGNATURE.fullmatch(passage[filled[-1]].strip()):
        return passage[: filled[-1]]
    return passage


def trimmed(passage: list[str]) -> str:
    """Join lines, without the blank ones at each end."""
    filled = [index for index, text in enumerate(passage) if text.strip().strip(">")]
    return "\n".join(text.rstrip() for text in passage[filled[0] : filled[-1] + 1]) if filled else ""
