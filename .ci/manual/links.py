"""links.py PAGE...: checks that each relative link leads to a file, and each #anchor to a heading."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from page import read_page

# What comes before a target in an inline link, a reference and an HTML tag.
LINK = re.compile(r'(?:\]\(|^\[[^\]]+\]: +|\b(?:src|href)=")([^\s)"]+)')


def anchors(path: Path) -> set[str]:
    """The anchors that GitHub gives to a page's headings."""
    found: set[str] = set()
    for _, text in read_page(path)[0]:
        if heading := re.match(r"#+ +(.*)", re.sub(r"\]\(.*?\)", "", text)):
            anchor = name = re.sub(r"[^\w -]", "", heading[1].strip().lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                repeats += 1
                anchor = f"{name}-{repeats}"
            found.add(anchor)
    return found


def broken_links(path: Path) -> Iterator[str]:
    for number, text in read_page(path)[0]:
        for link in LINK.findall(re.sub(r"`[^`]*`", "", text)):
            url = urlsplit(link)
            if url.scheme:
                continue
            target = path.parent / unquote(url.path) if url.path else path
            if not target.exists():
                yield f"{path}:{number}: {link}: there is no such file"
            elif url.fragment and target.suffix == ".md" and unquote(url.fragment) not in anchors(target):
                yield f"{path}:{number}: {link}: there is no such heading"


if __name__ == "__main__":
    sys.exit("\n".join(line for page in sys.argv[1:] for line in broken_links(Path(page))) or None)
