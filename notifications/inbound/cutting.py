"""Takes the quoted mail and the signature off a reply. Where in doubt, text stays."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from notifications.delivery.channels.email.checksums import words_of
from notifications.inbound import headings
from notifications.inbound.lines import SIGNATURE_MARK, Line
from notifications.inbound.matching import Match
from notifications.inbound.original import Original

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
    above, rest = (lines[: heading.start], lines[heading.stop :]) if heading else ([], lines)
    is_certain, ours = bool(heading and heading.is_certain), original.find_in(rest)
    if (heading or ours.is_whole) and is_unmarked(rest, ours):
        dropped = unmarked_quote(rest, ours, original, has_heading=bool(heading))
    else:
        dropped = marked_quote(rest, original.find_in(rest, only_marked=True), has_heading=is_certain)
    if not (dropped or is_certain):  # Any heading is that of another mail, which the user has pasted.
        above, rest = [], lines
    passages = [[line.text for line in above], *passages_between(rest, dropped)]
    texts = (trimmed(without_signature(passage)) for passage in passages)
    return "\n\n".join(filter(None, texts))


def is_unmarked(lines: Sequence[Line], ours: Match) -> bool:
    """Say whether the client has left our lines without ">". Some may have one all the same, from a comment."""
    unmarked = {index for index in ours.lines if not lines[index].quoted}
    return len(unmarked) > 1 or min(ours.lines, default=None) in unmarked


def marked_quote(lines: Sequence[Line], ours: Match, has_heading: bool) -> set[int]:
    """Find our mail among the lines that start with ">". A user may type those too, or type on one of ours."""
    runs = groupby(range(len(lines)), lambda index: lines[index].quoted)
    blocks = [list(block) for quoted, block in runs if quoted]
    worded = {index for block in blocks for index in block if words_of(lines[index].text)}
    # A block of other words is the user's own quote.
    dropped = {
        index
        for block in blocks
        if worded.isdisjoint(block) or not ours.lines.keys().isdisjoint(block)
        for index in block
    }
    if not ours.lines:
        return dropped if has_heading else set()
    if all(re.match("> ?>", lines[index].text) for index in ours.lines):
        # It is a reply to the user's own reply, which has been posted before.
        return dropped.union(blocks[0])
    # Above and below our mail, a filter may have put lines of its own.
    start, stop = min(ours.lines) if ours.has_start else 0, max(ours.lines) if ours.has_end else len(lines)
    changed = (worded - ours.lines.keys()).intersection(dropped, range(start, stop))
    # Where most lines have changed, the client has done it, as by translating them.
    return dropped - changed if len(changed) <= len(ours.lines) else dropped


def unmarked_quote(lines: Sequence[Line], ours: Match, original: Original, has_heading: bool) -> set[int]:
    """Find our mail where nothing marks its lines, as under Outlook's heading."""
    edges = [-1, *sorted(ours.lines), len(lines)]
    gaps = [range(start + 1, stop) for start, stop in pairwise(edges)]
    if has_heading and ours.has_start:
        del gaps[0]  # There stands a mail filter's warning, or an earlier reply of the user's.
    typed: set[int] = set()
    for gap in gaps:
        paragraphs = [list(run) for _, run in groupby(gap, lambda index: bool(lines[index].content))]
        if theirs := [one for one in paragraphs if any(original.could_be_typed(lines[at]) for at in one)]:
            span = range(theirs[0][0], theirs[-1][-1] + 1)
            typed.update(index for index in span if not is_our_link_or_a_rule(lines[index], original))
    return set(range(len(lines))) - typed


def is_our_link_or_a_rule(line: Line, original: Original) -> bool:
    return bool(re.search(r"://|cid:|^[-_=]{20,}$", line.content)) and not original.could_be_typed(line)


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
