"""Markdown for the docs, and putting it between a page's markers."""

import re
import textwrap
from pathlib import Path

from timing import Failure


def paragraph(*sentences: str) -> str:
    return textwrap.fill(" ".join(sentences), 120, break_on_hyphens=False)


def table_of(rows: list[dict[str, str]]) -> str:
    """Each row gives its cells by their column's heading."""
    head, *body = (f"| {' | '.join(cells)} |" for cells in [list(rows[0]), *(list(row.values()) for row in rows)])
    return "\n".join([head, "|---" * len(rows[0]) + "|", *body])


def write_sections(page: Path, tag: str, sections: dict[str, str]) -> None:
    """Replaces what is between `<!-- TAG NAME -->` and `<!-- /TAG NAME -->`, for each name."""
    text = page.read_text()
    for name, section in sections.items():
        begin, end = f"<!-- {tag} {name} -->", f"<!-- /{tag} {name} -->"
        found = re.search(f"{begin}(.*?){end}", text, re.DOTALL)
        if not found:
            raise Failure(f"{tag}: {page} lacks {begin} and {end}. The measurements are kept")
        text = f"{text[: found.start(1)]}\n\n{section}\n\n{text[found.end(1) :]}"
    page.write_text(text)
