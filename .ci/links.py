#!/usr/bin/env python3
"""Checks that the links of Markdown pages lead somewhere, and that the source files which they name exist."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]+))?\)")
SOURCE = re.compile(r"`((?:apps|benchmarks|config|drivers|include|lib|tests)/[a-z0-9_/.+-]+)`")


def prose(page: Path) -> str:
    return re.sub(r"```.*?```", lambda block: "\n" * block[0].count("\n"), page.read_text(), flags=re.DOTALL)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def faults(page: Path, line: str) -> list[str]:
    found = [f"there is no {name}" for name in SOURCE.findall(line) if not (ROOT / name).exists()]
    for name, anchor in LINK.findall(line):
        target = page.parent / name if name else page
        if not target.exists():
            found.append(f"there is no {name}")
        elif anchor and target.suffix == ".md" and anchor not in anchors(target):
            found.append(f"{target.name} has no heading for #{anchor}")
    return found


def main() -> int:
    found = [
        f"{page}:{number}: {fault}"
        for page in map(Path, sys.argv[1:])
        for number, line in enumerate(prose(page).splitlines(), 1)
        for fault in faults(page, line)
    ]
    for text in found:
        print(text, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
