#!/usr/bin/env python3
"""Doxygen's input filter: prints a public header with its plain comments marked as documentation.

Doxygen writes a man page for each group, so this also makes a group of the header and one of each
function. Functions that share a comment share a page.
"""

import re
import sys
from pathlib import Path

COMMENT = re.compile(r"(?P<code>[^\s/].*?)?(?P<space> *)/\*(?P<text>(?s:.*?))\*/")
ABOVE = r"^/\*\*(?P<text>(?:(?!\*/).)*)\*/\n"
STRUCTS = re.compile(
    ABOVE + r"(?:struct |typedef struct[^;]*?{.*?^} )(?P<name>tl_\w+)(?: {|;)",
    re.MULTILINE | re.DOTALL,
)
FUNCTIONS = re.compile(
    ABOVE + r"(?P<code>(?!typedef|#)[^\n]*?\b(?P<name>tl_\w+)\(.*?(?:\);|\n}))\n(?=\n)",
    re.MULTILINE | re.DOTALL,
)
ERROR_ROW = re.compile(r"^ \* {5}((?:-E\w+(?:, )?)+|0)  +(.*(?:\n \* {8}.*)*)", re.MULTILINE)
OPAQUE = re.compile(r"(union|struct) {[^{}]*} opaque;")
# Doxygen would turn double quotes into single ones, even in code. generate.sh restores these.
QUOTE = "\N{DOUBLE PRIME}"
# Headings within a header, and the macros that only check the arguments of functions.
UNWANTED = re.compile(r"^/\* [^\n]* \*/\n\n(?!#)|^#define tl_.*", re.MULTILINE)
LIBRARIES = {"tls": "thinloop-tls", "sim": "thinloop-sim"}


def read(header: Path) -> str:
    return header.read_text().replace('"', QUOTE)


def one_line(text: str) -> str:
    return " ".join(text.replace("\n *", " ").split())


def escape(text: str) -> str:
    """Keeps Doxygen from reading markup into prose. Code spans and indented lines need no help."""
    parts = re.split(r"(`[^`]*`|^ +\*     .*)", text, flags=re.MULTILINE)
    parts[::2] = [re.sub(r'[\\@<>#%&]|::|--', r"\\\g<0>", part) for part in parts[::2]]
    return "".join(parts)


def prose(text: str) -> str:
    """A comment's text for Doxygen. A table of errors becomes a list, which fits any terminal."""
    flowing = ERROR_ROW.sub(lambda row: f" * \0par {row[1]}\n * {one_line(row[2])}", text)
    return escape(flowing).replace("\0", "@")


def mark(comment: re.Match[str]) -> str:
    if "clang-format" in comment["text"] or "NOLINT" in comment["text"]:
        return comment[0]
    opening = f"{comment['code']} /**<" if comment["code"] else f"{comment['space']}/**"
    return f"{opening}{prose(comment['text'])}*/"


def summary(text: str) -> str:
    """The first sentence, on one line, as the NAME section has it."""
    words = one_line(text).replace("`", "")
    return words[0].lower() + re.split(r"\.(?: |$)", words[1:])[0]


def heading(title: str) -> str:
    return f'\n *\n * @manonly\n.SH "{title}"\n@endmanonly\n *\n *'


def synopsis(header: Path) -> str:
    library = LIBRARIES.get(header.stem, "thinloop")
    return (
        f" * @details <b>\\#include \\<thinloop/{header.name}\\></b>\n *\n"
        f" * Link with `pkg-config --libs {library}`."
    )


def function_page(found: re.Match[str], header: Path) -> str:
    """The text goes with the last of the functions, so that all of their prototypes come first."""
    *others, last = re.split(r"(?<=\);)\n(?=\S)(?!})", found["code"])
    types = dict.fromkeys(re.findall(r"\btl_\w+\b(?!\()", found["code"].partition("{")[0]))
    related = "".join(f"{name}(3), " for name in [*types, f"thinloop-{header.stem}"])
    return (
        f"/** @defgroup {found['name']} {summary(found['text'])}\n{synopsis(header)}\n * @{{ */\n"
        + "".join(f"{prototype}\n" for prototype in others)
        + f"/** @details{heading('DESCRIPTION')}{found['text']}"
        + f"{heading('SEE ALSO')} {related}thinloop(7) */\n{last}\n/** @}} */\n"
    )


def index(title: str, pages: list[tuple[str, str]]) -> str:
    """A section that lists other pages, each given by its name and its text."""
    entries = "".join(f"\n * @par {name}(3)\n * {summary(text)}" for name, text in pages)
    return entries and heading(title) + entries


def introduction(header: Path) -> str:
    return prose(read(header).removeprefix("/*").partition("*/")[0])


def overview(header: Path) -> str:
    """thinloop(7) has the rules from base.h, the text of thinloop.h, and a list of the headers."""
    headers = sorted(set(header.parent.glob("*.h")) - {header})
    rules = introduction(header.with_name("base.h")).partition("\n *\n *")[2]
    return (
        f"/** @defgroup thinloop an event loop for Linux\n{synopsis(header)}"
        f"{heading('DESCRIPTION')}{rules}{heading('THINLOOP.H')}{introduction(header)}"
        f"{index('HEADERS', [(f'thinloop-{h.stem}', introduction(h)) for h in headers])}"
        f"{heading('SEE ALSO')} The tutorial and the guides are in share/doc/thinloop. */"
    )


def header_page(header: Path) -> str:
    source = OPAQUE.sub(r"\1 private_to_the_library opaque;", read(header))
    declarations = COMMENT.sub(mark, UNWANTED.sub("", source)).partition("*/")[2]
    functions = [(found["name"], found["text"]) for found in FUNCTIONS.finditer(declarations)]
    structs = [(found["name"], found["text"]) for found in STRUCTS.finditer(declarations)]
    pointer = f"\n *\n * Related types and flags are in thinloop-{header.stem}(3). */\n"
    declarations = STRUCTS.sub(lambda found: found[0].replace("*/\n", pointer, 1), declarations)
    text = introduction(header)
    return (
        f"/** @defgroup thinloop-{header.stem} {summary(text)}\n{synopsis(header)}"
        f"{heading('DESCRIPTION')}{text}"
        f"{index('FUNCTIONS', functions)}{index('STRUCTURES', structs)}\n * @{{ */"
        f"{FUNCTIONS.sub(lambda found: function_page(found, header), declarations)}/** @}} */"
    )


if __name__ == "__main__":
    path = Path(sys.argv[1])
    print(overview(path) if path.name == "thinloop.h" else header_page(path))
