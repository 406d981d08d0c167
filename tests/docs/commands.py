#!/usr/bin/env python3
"""Runs the manual's commands as they are written.

Each page gets a throw-away machine with Spindrift installed, and its `sh` blocks run there from top to bottom, in the
source root. A block that opens with "# Needs hardware" is passed over.
"""

import argparse
import re
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
SLOW = re.compile(r"^(\./dev (test|lint|bench|soak|fuzz|deb|docs)|sudo apt |meson compile|sudo meson install|\.ci/run|tests/install/).*", re.MULTILINE)
SERVER = re.compile(r"^(sudo )?spindrift (perf serve|exporter|switch|top)\b[^&\\\n]*$", re.MULTILINE)
BACKGROUND = re.compile(r" &(?= *(#.*)?$)", re.MULTILINE)
PATIENCE_SECONDS = 7200

PRELUDE = """
set -Eeo pipefail
meson install -C build --no-rebuild --quiet
ldconfig
trap 'echo "status $? from: $BASH_COMMAND"' ERR

# The shell's own `wait` for every job would hide their failures.
wait() {
    (($#)) || { set -- "${background[@]}" && background=(); }
    for job; do builtin wait "$job"; done
}

# A command left in the background must have succeeded, or still be running.
end_block() {
    for job in "${background[@]}"; do
        if kill "$job" 2>/dev/null; then builtin wait "$job" || true; else wait "$job"; fi
    done
    background=()
}
"""


def script_of(page: Path, slow_too: bool) -> tuple[str, list[str]]:
    """Returns the page's commands as one script, and a note on each that is left out."""
    text = page.read_text()
    script = ""
    left_out = []
    for block in BLOCK.finditer(text):
        language, body = block.groups()
        place = f"line {text.count(chr(10), 0, block.start()) + 1}"
        if not language:
            script += f"echo '{place}: mark the block as sh, text or another language'; false\n"
        if language != "sh":
            continue
        if body.lstrip().startswith("# Needs hardware"):
            left_out.append(f"{place} needs hardware")
            continue
        if not slow_too:
            left_out += [f"{place} is slow: {line[0].split('#')[0].strip()}" for line in SLOW.finditer(body)]
            body = SLOW.sub("", body)
        # A reader ends these with Ctrl-C.
        body = SERVER.sub(r"timeout --foreground --preserve-status --signal INT 3 \g<0>", body)
        body = BACKGROUND.sub(" & background+=($!)", body)
        script += f"echo '== {place}'\n{body}end_block\n"
    return script, left_out


def check(page: Path, slow_too: bool, verbose: bool) -> bool:
    script, left_out = script_of(page, slow_too)
    good = True
    if script:
        started = time.monotonic()
        command = [str(ROOT / "tests/install/sandbox.sh"), "timeout", str(PATIENCE_SECONDS), "bash", "-c", PRELUDE + script]
        run = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                             stderr=subprocess.STDOUT, text=True, errors="replace", check=False)
        good = run.returncode == 0
        print(f"{'ok' if good else 'FAILED':6} {page}, {time.monotonic() - started:.0f} s")
        if verbose:
            print(run.stdout)
        elif not good:
            print(*run.stdout.splitlines()[-15:], sep="\n")
    for note in left_out:
        print(f"       {page}, {note}")
    sys.stdout.flush()
    return good


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev docs", description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, help="by default the README and every page under docs/")
    parser.add_argument("--slow", action="store_true", help="also run the tests, benchmarks and package builds")
    parser.add_argument("--verbose", action="store_true", help="show what the commands print")
    given = parser.parse_args()
    pages = given.pages or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for page in pages:
        if not page.is_file():
            parser.error(f"there is no page {page}")
    results = [check(page, given.slow, given.verbose) for page in pages]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
