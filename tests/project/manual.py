"""The manual's code blocks, for tests that follow it as a reader would."""

import re
from collections import namedtuple

Block = namedtuple("Block", "language code file")


def code_blocks(markdown):
    """A block's `file` is the one that a comment on its first line names, if any."""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", markdown, re.S):
        named = re.match(r"\{?# ([\w/]+\.\w+)", code)
        yield Block(language, code, named and named[1])


def append(path, code):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write(f"\n{code}\n")
