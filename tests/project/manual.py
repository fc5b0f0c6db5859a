"""The manual's code blocks, for tests that follow it as a reader would."""

import re
import shlex
from collections import namedtuple

from tests.support.processes import ROOT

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


def blocks_of(page):
    return list(code_blocks((ROOT / page).read_text()))


def readme_set_up():
    """The README's additions to the files that `startproject` makes."""
    files = ("settings.py", "urls.py", "asgi.py")
    return [
        block._replace(file=f"mysite/{block.file}") for block in blocks_of("README.md") if block.file in files
    ]


def follow(blocks, folder, run):
    """Run each shell line with `run(program, *arguments)`, and add other blocks to their files. Returns the output."""
    output = ""
    for block in blocks:
        if block.language == "sh":
            output += "".join(run(*shlex.split(line)) for line in block.code.splitlines())
        else:
            append(folder / block.file, block.code)
    return output


def answer_as_in(block, printed, python):
    """The command by which the tutorial's last block answers the first printed mail."""
    address = re.search(r"Reply-To:.*?(reply\+\S+@in\.example\.com)", printed, re.S)[1]
    script = block.code.replace("reply+TOKEN@in.example.com", address)
    return ["sh", "-c", script.replace("python", shlex.quote(str(python)), 1)]
