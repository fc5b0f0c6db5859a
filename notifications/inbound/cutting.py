"""Takes the quoted mail and the signature off a reply. Where in doubt, text stays."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from notifications.inbound import headings, links
from notifications.inbound.lines import SIGNATURE_MARK, Line
from notifications.inbound.original import Original, words_of

MAX_SIGNATURE_LINES = 10
# What a phone's mail app puts under the text until its owner changes it.
DEVICE = r"(?:iPhone|iPad|Android|iOS|Mac|Windows|Galaxy)"
APP_SIGNATURE = re.compile(
    rf"""(?: (?:Sent\ from\ my|Enviado\ desde\ mi|Envoyé\ de\ mon|Inviato\ da|Enviado\ do\ meu|Отправлено\ с|发自我的)
             \ ?{DEVICE}
           | Von\ meinem\ {DEVICE}\ gesendet
           | {DEVICE}から送信
           | (?:Get|Sent\ from|Obtener|Télécharger|Gesendet\ von)\ Outlook\ (?:for|para|pour|für)\ {DEVICE}
           | Outlook\ für\ {DEVICE}\ beziehen
         ) (?:\ ?<https?://\S+>)?""",
    re.VERBOSE,
)


def typed_text(lines: Sequence[Line], original: Original) -> str:
    """Give all that is above the quoted mail, and what the user typed within it or below it."""
    heading = headings.find(lines, original)
    above, rest = (lines[: heading.start], lines[heading.stop :]) if heading else ([], lines)
    if heading and not next((line.quoted for line in rest if line.content), True):
        dropped = unmarked_quote(rest, original)
    else:
        dropped = marked_quote(rest, original, has_heading=bool(heading))
    passages = [[line.text for line in above], *passages_between(rest, dropped)]
    texts = (trimmed(without_signature(passage)) for passage in passages)
    return "\n\n".join(filter(None, texts))


def marked_quote(lines: Sequence[Line], original: Original, has_heading: bool) -> set[int]:
    """Find the lines of our mail among those that start with ">", which a user may type too."""
    ours = known_lines(lines, original)
    runs = groupby(range(len(lines)), lambda index: lines[index].quoted)
    blocks = [list(block) for quoted, block in runs if quoted]
    quoted = {index for block in blocks for index in block}
    if ours & quoted and original.is_whole_in(words_of(lines[index].text) for index in quoted):
        start = 0 if has_heading else next(block[0] for block in blocks if not ours.isdisjoint(block))
        return {index for index in quoted - added_lines(lines, ours, original) if index >= start}
    if has_heading and not (original.exact and ours & quoted):
        return quoted
    # The user has trimmed the quote, and a block with no line of ours is their own.
    ours |= footer_links(lines) | set(blocks[0] if has_heading else ())
    return {index for block in blocks if not ours.isdisjoint(block) for index in block}


def unmarked_quote(lines: Sequence[Line], original: Original) -> set[int]:
    """Find the lines of our mail where nothing marks them, as under Outlook's heading."""
    everything, ours = set(range(len(lines))), known_lines(lines, original)
    if ours and original.is_whole_in(words_of(line.text) for line in lines):
        return everything - added_lines(lines, ours, original)
    footer = footer_links(lines)
    return set(range(max(footer) + 1)) | ours if footer else everything


def known_lines(lines: Sequence[Line], original: Original) -> set[int]:
    worded = [(index, words) for index, line in enumerate(lines) if (words := words_of(line.text))]
    around = [(), *(words for _index, words in worded), ()]
    return {
        index
        for place, (index, words) in enumerate(worded)
        if original.holds(words, before=around[place], after=around[place + 2])
    }


def added_lines(lines: Sequence[Line], ours: set[int], original: Original) -> set[int]:
    """Find what was typed into a whole quote. Above our first line, a mail filter may have put its warning."""
    added: set[int] = set()
    edges = sorted(ours)
    for start, stop in zip(edges, [*edges[1:], len(lines)], strict=True):
        between = range(start + 1, stop)
        paragraphs = [list(run) for _, run in groupby(between, lambda index: bool(lines[index].content))]
        typed = [
            index
            for paragraph in paragraphs
            if not any(links.has_passing_link(lines[index].text) for index in paragraph)
            for index in paragraph
            if not is_decoration(lines[index], original)
        ]
        if any(
            words_of(lines[index].text) or original.has_foreign_link(lines[index].text) for index in typed
        ):
            added.update(typed)
    return added


def is_decoration(line: Line, original: Original) -> bool:
    """Say whether a line is one of our links or rules, which have no words to go by."""
    is_link_or_rule = "://" in line.text or "cid:" in line.text or re.fullmatch(r"[-_=]{20,}", line.content)
    return bool(is_link_or_rule) and not words_of(line.text) and not original.has_foreign_link(line.text)


def footer_links(lines: Sequence[Line]) -> set[int]:
    return {index for index, line in enumerate(lines) if links.has_footer_link(line.text)}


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
