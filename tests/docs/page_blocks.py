"""The fenced blocks of a Markdown page, and the diagcfm commands in them."""

import re
import shlex
from dataclasses import dataclass

from markdown_it import MarkdownIt

SHELLS = ("sh", "bash", "shell", "console")
_NOT_RUN = re.compile(r"# (Needs a GPU|Needs a cluster|Takes minutes)\b")
_PROGRAM = re.compile(r"\s*(?:\$ )?(?:\w+=\S+ )*(?:\S*/)?(?:python3? -m )?(?=(?:diagcfm|cd)(?:\s|$))")


@dataclass(frozen=True)
class Block:
    """`file` is the name under which to save the block, if any. `runs` is false if it says that it cannot."""

    language: str
    text: str
    line: int
    file: str | None
    runs: bool


def blocks(markdown):
    for token in MarkdownIt().parse(markdown):
        if token.type == "fence":
            named = re.search(r'title="(.+)"', token.info) or re.match(r"# file: (\S+)", token.content)
            language, runs = token.info.partition(" ")[0], not _NOT_RUN.match(token.content)
            yield Block(language, token.content, token.map[0] + 1, named and named[1], runs)


def commands(block):
    """The words of each diagcfm or cd command, and the status with which it should end."""
    for line in block.text.replace("\\\n", " ").splitlines():
        for command in line.split(" && "):
            if program := _PROGRAM.match(command):
                words = shlex.split(command[program.end() :], comments=True)
                lexer = shlex.shlex(command, posix=True, punctuation_chars="<>|")
                lexer.whitespace_split = True
                assert not {"<", ">", "|"} & set(lexer), f"The shell would redirect this command: {command}"
                yield words, 3 if re.search(r"#.*abstains", line) else 0
