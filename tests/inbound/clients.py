"""Answers a mail that the site has really sent, in ways written to resemble Gmail, Outlook, Apple Mail and Thunderbird.

No real client made these. Each function takes what the user types `above` the quote, `below` it, and `inline`: a dict
from a line of the quoted mail to what is typed under it.
"""

import re
import textwrap
from html import escape
from urllib.parse import quote

from bs4 import BeautifulSoup

from tests.support.replying import answer

DATE = "Monday, January 4, 2027 10:00 AM"


def html_of(sent):
    return BeautifulSoup(sent.alternatives[0][0], "html.parser").body.decode_contents()


def as_text(html, link=" <{}>".format):
    """Make text of HTML, as a client does for the plain part of its reply."""
    page = BeautifulSoup(re.sub(r"\s+", " ", html), "html.parser")
    for anchor in page.find_all("a"):
        anchor.append(link(anchor["href"]))
    for picture in page.find_all("img"):
        picture.replace_with(f"[{picture['src']}]")
    for element in page.find_all(["br", "p", "div", "h1", "h2", "tr"]):
        element.insert_after("\n" if element.name in ("br", "tr") else "\n\n")
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.strip() for line in page.get_text().split("\n"))).strip()


def wrapped(text, width=72):
    wrap = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False).wrap
    return "\n".join(piece for line in text.split("\n") for piece in wrap(line) or [""])


def quoted(text, inline, mark="> "):
    lines = []
    for line in text.split("\n"):
        lines.append(mark + line)
        lines += [f"\n{inline[line]}\n"] if line in inline else []
    return "\n".join(lines)


def divs(text):
    lines = (escape(line).replace("  ", "&nbsp; ") for line in text.split("\n"))
    return "".join(f"<div>{re.sub('^ ', '&nbsp;', line) or '<br>'}</div>" for line in lines) if text else ""


def interrupted(html, inline, close="", reopen=""):
    for line, typed in inline.items():
        before, _, after = html.rpartition(escape(line))
        html = f"{before}{escape(line)}{close}{divs(typed)}{reopen}{after}"
    return html


def html_only(sent, html):
    mail = answer(sent)
    mail.set_content(f"<html><head><style>p {{margin: 0}}</style></head><body>{html}</body></html>", "html")
    return mail


def gmail(sent, above="", inline=(), below=""):
    name, _, address = sent.from_email.partition("<")
    heading = f"On Mon, Jan 4, 2027 at 10:00\u202fAM {name}<\n{address} wrote:"
    mail = answer(
        sent, f"{above}\n\n{heading}\n\n{quoted(wrapped(as_text(html_of(sent))), inline)}\n\n{below}"
    )
    mail.add_alternative(gmail_html(sent, above, inline, below).get_content(), "html")
    return mail


def gmail_html(sent, above="", inline=(), below=""):
    bar = '<blockquote class="gmail_quote" style="margin:0 0 0 .8ex;border-left:1px solid #ccc">'
    heading = (
        f'<div class="gmail_attr">On Mon, Jan 4, 2027 at 10:00 AM {escape(sent.from_email)} wrote:<br></div>'
    )
    # A real client closes each open element at the break, and opens it again after it.
    flat = divs(as_text(html_of(sent))) if inline else html_of(sent)
    body = interrupted(flat, dict(inline), "</div></blockquote>", f"{bar}<div>")
    return html_only(
        sent,
        f'{divs(above)}<br><div class="gmail_quote">{heading}{bar}{body}</blockquote></div>{divs(below)}',
    )


def outlook_heading(sent):
    return f"From: {sent.from_email}\nSent: {DATE}\nTo: {sent.to[0]}\nSubject: {sent.subject}"


def outlook(sent, above="", inline=(), below="", mark=""):
    def safe_link(url):
        return f"<https://safelinks.example.net/?url={quote(url, safe='')}&data=05%7C02>"

    body = quoted("CAUTION: This came from outside.\n\n" + as_text(html_of(sent), safe_link), inline, mark)
    return answer(sent, f"{above}\n\n{'_' * 32}\n{outlook_heading(sent)}\n\n{body}\n\n{below}")


def outlook_with_prefix(sent, above="", inline=(), below=""):
    body = quoted(f"-----Original Message-----\n{outlook_heading(sent)}\n\n{wrapped(sent.body)}", inline)
    return answer(sent, f"{above}\n\n{body}\n\n{below}")


def outlook_html(sent, above="", inline=(), below=""):
    typed = divs(above).replace("<div>", '<p class="MsoNormal">').replace("</div>", "<o:p></o:p></p>")
    heading = (
        '<div style="border:none;border-top:solid #E1E1E1 1.0pt"><p class="MsoNormal">'
        f"<b>From:</b> {escape(sent.from_email)}<br>\n<b>Sent:</b> {DATE}<br>\n<b>To:</b> {sent.to[0]}<br>\n"
        f'<b>Subject:</b> {escape(sent.subject)}</p></div><p class="MsoNormal">&nbsp;</p>'
    )
    body = interrupted(html_of(sent), dict(inline))
    return html_only(sent, f'<div class="WordSection1">{typed}{heading}{body}{divs(below)}</div>')


def apple_mail(sent, above="", inline=(), below=""):
    body = quoted(
        f"On 4 Jan 2027, at 10:00, {sent.from_email} wrote:\n\n\ufeff\n{as_text(html_of(sent))}", inline
    )
    return answer(sent, f"{above}\n\nSent from my iPhone\n\n{body}\n\n{below}")


def apple_mail_html(sent, above="", inline=(), below=""):
    bar = '<blockquote type="cite">'
    heading = f"{bar}On 4 Jan 2027, at 10:00, {escape(sent.from_email)} wrote:<br><br></blockquote>"
    flat = divs(as_text(html_of(sent))) if inline else html_of(sent)
    body = interrupted(flat, dict(inline), "</div></blockquote>", f"{bar}<div>")
    signature = '<br id="lineBreakAtBeginningOfSignature"><div dir="ltr">Sent from my iPhone</div>'
    return html_only(
        sent, f"{divs(above)}{signature}<div><br>{heading}</div>{bar}{body}</blockquote>{divs(below)}"
    )


def thunderbird(sent, above="", inline=(), below=""):
    def flowed(text):
        lines = (re.sub(r"(.{50,}? )(?=\S)", "\\1\n", line).split("\n") for line in text.split("\n"))
        return "\n".join(
            f" {one}" if one.startswith((" ", ">", "From ")) else one for line in lines for one in line
        )

    name = sent.from_email.partition(" <")[0]
    body = quoted(
        sent.body.partition("\n-- \n")[0].strip(), {line: flowed(text) for line, text in dict(inline).items()}
    )
    mail = answer(sent)
    text = f"{flowed(above)}\n\nOn 1/4/27 10:00, {name} wrote:\n{body}\n\n{flowed(below)}\n\n"
    mail.set_content(f"{text}-- \nAna\nSample Ltd", params={"format": "flowed"}, cte="8bit")
    return mail


CLIENTS = [
    gmail,
    gmail_html,
    outlook,
    outlook_with_prefix,
    outlook_html,
    apple_mail,
    apple_mail_html,
    thunderbird,
]

# What people type, and parsers take for a quote or a signature.
TYPED = {
    "one line": "Friday is fine.",
    "a long line": "I would rather wait until the tests of the importer pass again, since two customers rely on it.",
    "thanks first": "Thanks,\nthat helps.\n\nBest regards to the team, who should read on:\nthe date has moved.",
    "dashes": "Two options\n--\nship now\n---\nor wait\n________________________________\nI prefer the first.",
    "a list": "To do:\n- write the notes\n- tag it\n  - and sign the tag\n1. then rest",
    "code": "Try this:\n\n    if ready:\n        ship()\n\n>>> 1 < 2 & 3\nTrue\n<b>not bold</b>",
    "own quote": "The guide says:\n> Never on a Friday.\n\nSo Monday.\n\n> Nor in August.",
    "own attribution": "On Sunday, Cleo wrote:\n> The build is red.\n\nIs it still?",
    "one header": "The route:\nFrom: Lisbon\nTo: Porto\n\nSent from my desk, where it rains.",
    "pasted headers": "I got this:\n\nFrom: c@example.org\nDate: 3 Jan\nTo: me\nSubject: Red build\n\nIs it true?",
    "other scripts": "Grüße, ¿qué tal? 金曜日で大丈夫です。Хорошо 👍",
}
