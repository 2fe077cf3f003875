"""Splits a Markdown page into its prose and its fenced blocks."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

# A line's number and its text.
Line = tuple[int, str]


@dataclass
class Block:
    number: int
    language: str
    lines: list[Line]


def read_page(path: Path) -> tuple[list[Line], list[Block]]:
    prose: list[Line] = []
    blocks: list[Block] = []
    indent = fence = ""
    for number, text in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if fence and text.strip() == fence:
            fence = ""
        elif fence:
            blocks[-1].lines.append((number, text.removeprefix(indent)))
        elif opening := re.fullmatch(r"( *)(`{3,}) *(\w*)[^`]*", text):
            indent, fence, language = opening.groups()
            blocks.append(Block(number, language, []))
        else:
            prose.append((number, text))
    if fence:
        sys.exit(f"{path}:{blocks[-1].number}: the block is never closed")
    return prose, blocks
