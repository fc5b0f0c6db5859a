"""Replies in other languages and charsets, written to resemble those of the clients that they are named for.

They quote a part of the mail that tells of Cleo's comment `WORDS` on `ISSUE`.
"""

from typing import NamedTuple

SENDER = "Belfry <belfry@localhost>"
ISSUE, WORDS = "Old logo", "Is it too blue?"
QUOTE = f"{ISSUE}\nCleo commented on {ISSUE}\n{WORDS}\n\nhttp://testserver/notifications/preferences"
MARKED = "\n".join(f"> {line}" for line in QUOTE.split("\n"))


class Sample(NamedTuple):
    charset: str
    typed: str
    rest: str
    encoding: str | None = None  # where it is not what `charset` says
    subtype: str = "plain"

    def mail(self, sender, to):
        """Write the mail, with its body in 8 bits."""
        headers = (
            f"From: {sender}\nTo: {to}\nSubject: Re: Old logo\nMIME-Version: 1.0\n"
            f"Content-Type: text/{self.subtype}; charset={self.charset}\nContent-Transfer-Encoding: 8bit\n\n"
        )
        return headers.encode() + f"{self.typed}\n\n{self.rest}\n".encode(self.encoding or self.charset)


def marked(heading):
    return f"{heading}\n{MARKED}"


def outlook(sender, sent, to, subject, rule=""):
    return f"{rule}{sender} {SENDER}\n{sent} 2027-01-04 10:00\n{to} Ana\n{subject} Old logo\n\n{QUOTE}"


DE, ES, FR = "Schön, viele Grüße – für 5 €.", "¿Mañana? Sí, está bien.", "Très bien, à bientôt, de tout cœur."
JA, RU, ZH = "金曜日で大丈夫です。", "Хорошо, давайте в пятницу.", "好的，星期五可以。"
RULE = "_" * 32 + "\n"

SAMPLES = {
    "gmail de": Sample(
        "utf-8", DE, marked("Am Mo., 4. Jan. 2027 um 10:00 Uhr schrieb Belfry <\nbelfry@localhost>:\n")
    ),
    "gmail es": Sample(
        "utf-8", ES, marked("El lun, 4 ene 2027 a las 10:00, Belfry (<belfry@localhost>)\nescribió:\n")
    ),
    "gmail fr": Sample("utf-8", FR, marked(f"Le lun. 4 janv. 2027 à 10:00, {SENDER} a\nécrit\xa0:\n")),
    "gmail ja": Sample("utf-8", JA, marked(f"2027年1月4日(月) 10:00 {SENDER}:\n")),
    "gmail ru": Sample("utf-8", RU, marked(f"пн, 4 янв. 2027 г. в 10:00, {SENDER}:\n")),
    "gmail zh": Sample("utf-8", ZH, marked(f"{SENDER} 于2027年1月4日周一 10:00写道：\n")),
    "gmail pt": Sample(
        "utf-8", "Pode ser.", marked(f"{SENDER} escreveu (segunda, 4/01/2027 à(s)\n10:00):\n")
    ),
    "gmail he": Sample(
        "utf-8",
        "בסדר",
        marked("\u202bבתאריך 4 בינו׳ 2027 ב-10:00 מאת Belfry <\u202abelfry@localhost\u202c>:\u202c\n"),
    ),
    "yahoo for a phone": Sample(
        "utf-8",
        "Fine.",
        f"Sent from Yahoo Mail on Android\n\n  On Mon, Jan 4, 2027 at 10:00, {SENDER} wrote: {QUOTE}",
    ),
    "outlook de": Sample("iso-8859-1", DE, outlook("Von:", "Gesendet:", "An:", "Betreff:"), "cp1252"),
    "outlook es": Sample("iso-8859-1", ES, outlook("De:", "Enviado el:", "Para:", "Asunto:", RULE)),
    "outlook fr": Sample(
        "windows-1252",
        FR,
        outlook("De\xa0:", "Envoyé\xa0:", "À\xa0:", "Objet\xa0:", "-----Message d'origine-----\n"),
    ),
    "outlook ja": Sample(
        "shift_jis", f"①{JA}", outlook("差出人:", "送信日時:", "宛先:", "件名:", RULE), "cp932"
    ),
    "outlook ru": Sample("koi8-r", RU, outlook("От:", "Отправлено:", "Кому:", "Тема:", RULE)),
    "outlook zh": Sample(
        "gb2312", f"{ZH}請", outlook("发件人:", "发送时间:", "收件人:", "主题:", RULE), "gbk"
    ),
    "outlook ko": Sample(
        "ks_c_5601-1987", "좋습니다.", outlook("보낸 사람:", "보낸 날짜:", "받는 사람:", "제목:"), "cp949"
    ),
    "outlook for a phone": Sample(
        "us-ascii",
        "Fine.",
        outlook("From:", "Sent:", "To:", "Subject:", f"Get Outlook for iOS<https://example.net/o>\n{RULE}"),
    ),
    "outlook for mac": Sample(
        "utf-8", "Fine.", f'On 1/4/27, 10:00 AM, "Belfry" <belfry@localhost> wrote:\n\n    {QUOTE}'
    ),
    "apple de": Sample(
        "utf-8", DE, marked(f"Von meinem iPhone gesendet\n\n> Am 04.01.2027 um 10:00 schrieb {SENDER}:\n>")
    ),
    "apple es": Sample(
        "utf-8", ES, marked(f"Enviado desde mi iPhone\n\n> El 4 ene 2027, a las 10:00, {SENDER} escribió:\n>")
    ),
    "apple fr": Sample(
        "utf-8", FR, marked(f"Envoyé de mon iPhone\n\n> Le 4 janv. 2027 à 10:00, {SENDER} a écrit :\n>")
    ),
    "apple ja": Sample(
        "iso-2022-jp", JA, marked(f"iPhoneから送信\n\n> 2027/01/04 10:00、{SENDER}のメール:\n>")
    ),
    "apple ru": Sample(
        "utf-8", RU, marked(f"Отправлено с iPhone\n\n> 4 янв. 2027 г., в 10:00, {SENDER} написал(а):\n>")
    ),
    "apple zh": Sample(
        "gb2312", ZH, marked(f"发自我的iPhone\n\n> 在 2027年1月4日，10:00，{SENDER} 写道：\n>")
    ),
    "thunderbird de": Sample(
        "iso-8859-15", "Schön, für 5 €.", marked("Am 04.01.27 um 10:00 schrieb Belfry:")
    ),
    "thunderbird es": Sample("utf-8", ES, marked("El 4/1/27 a las 10:00, Belfry escribió:")),
    "thunderbird fr": Sample("utf-8", FR, marked("Le 04/01/2027 à 10:00, Belfry a écrit\xa0:")),
    "thunderbird ja": Sample("iso-2022-jp", JA, marked("On 2027/01/04 10:00, Belfry wrote:")),
    "thunderbird ru": Sample("windows-1251", RU, marked("04.01.2027 10:00, Belfry пишет:")),
    "thunderbird zh": Sample("gb18030", ZH, marked("在 2027/1/4 10:00, Belfry 写道:")),
    "thunderbird html": Sample(
        "windows-1251",
        RU,
        f'<div class="moz-cite-prefix">04.01.2027 10:00, Belfry пишет:<br></div>'
        f'<blockquote type="cite">{QUOTE}</blockquote>'
        '<pre class="moz-signature">-- \nAna</pre>',
        subtype="html",
    ),
    "sender renamed on the way": Sample(
        "utf-8", "Fine.", marked("On Mon, 4 Jan 2027 at 10:00, Relay wrote:")
    ),
}
