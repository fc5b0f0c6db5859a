"""Reads a page as a browser without scripts would."""

import re
from html import unescape
from html.parser import HTMLParser


class Elements(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.found = []
        self.feed(response.text)

    def handle_starttag(self, tag, attrs):
        self.found.append({"tag": tag, **dict(attrs)})


def find(response, tag, **attributes):
    wanted = {"tag": tag, **attributes}.items()
    return [element for element in Elements(response).found if wanted <= element.items()]


def filled(response):
    """What the page's inputs and selects would submit, untouched."""
    values, select = {}, None
    for element in Elements(response).found:
        if element["tag"] == "select":
            select = element["name"]
        elif element["tag"] == "option" and ("selected" in element or select not in values):
            values[select] = element["value"]
        elif element["tag"] == "input" and "name" in element and "disabled" not in element:
            if element.get("type") != "checkbox":
                values[element["name"]] = element.get("value", "")
            elif "checked" in element:
                values[element["name"]] = "on"
    return values


def texts(response):
    return [unescape(text) for text in re.findall('class="belfry-text"[^>]*>([^<]*)</span>', response.text)]
