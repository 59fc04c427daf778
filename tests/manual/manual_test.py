#!/usr/bin/env python3
"""Checks the manual and the man pages as they are installed. usage: manual_test.py ARCHIVE"""

import re
import sys
import tarfile
import tempfile
import textwrap
import unittest
from pathlib import Path

ARCHIVE = sys.argv.pop()
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
# Headings within a header, and comments on its own machinery.
PRIVATE = re.compile(
    r"/\* The rest of this header.*"
    r"|/\* clang-format \w+ \*/"
    r"|/\*((?!\*/).)*\*/(?=[^;]{0,40}__cplusplus)"
    r"|(?<=\n)/\* [^\n]* \*/\n\n",
    re.DOTALL,
)
FUNCTION = re.compile(r"^(?!typedef|#| ).*?\b(tl_\w+)\(", re.MULTILINE)


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> list[str]:
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))


def plain(roff: str) -> str:
    """The words of a man page, without its fonts and escapes."""
    roff = roff.replace("\\(dq", '"')
    return " ".join(re.sub(r"^\.\w+|\\f.|\\&|\\", "", roff, flags=re.MULTILINE).split())


class Installed(unittest.TestCase):
    prefix: Path
    pages: list[Path]
    headers: dict[str, str]  # by name, without the .h
    code: str
    functions: set[str]
    maxDiff = None

    @classmethod
    def setUpClass(cls) -> None:
        cls.prefix = Path(cls.enterClassContext(tempfile.TemporaryDirectory())).resolve()
        with tarfile.open(ARCHIVE) as archive:
            archive.extractall(cls.prefix)
        cls.pages = sorted(cls.prefix.glob("share/doc/thinloop/**/*.md"))
        cls.headers = {h.stem: h.read_text() for h in cls.prefix.glob("include/thinloop/*.h")}
        cls.code = COMMENT.sub("", "".join(cls.headers.values()))
        cls.functions = set(FUNCTION.findall(cls.code))
        assert {"tl_add", "tl_sub_make", "tl_tls_ssl", "tl_sim_fail"} <= cls.functions
        assert len(cls.pages) > 20

    def man_page(self, name: str, section: str = "3") -> str:
        root = self.prefix / "share/man"
        text = (root / f"man{section}/{name}.{section}").read_text()
        return (root / text.split()[1]).read_text() if text.startswith(".so ") else text

    def test_every_link_resolves(self) -> None:
        broken = []
        for page in self.pages:
            for link in links(page):
                path, _, anchor = link.partition("#")
                target = page.parent / path if path else page
                if not target.is_file() or (anchor and anchor not in anchors(target)):
                    broken.append(f"{page.name}: {link}")
        self.assertEqual(broken, [])

    def test_the_readme_leads_to_every_page(self) -> None:
        listed = {Path(link).name for link in links(self.prefix / "share/doc/thinloop/README.md")}
        self.assertEqual({page.name for page in self.pages} - listed, {"README.md"})

    def test_every_function_is_in_the_manual(self) -> None:
        named = {name for page in self.pages for name in re.findall(r"\w+", page.read_text())}
        self.assertEqual(self.functions - named, set())

    def test_the_manual_names_nothing_that_the_headers_lack(self) -> None:
        declared = set(re.findall(r"\w+", self.code))
        texts = [prose(page) for page in self.pages]
        texts += self.headers.values()
        name = re.compile(r"\b(?:tl_[a-z]|TL_[A-Z])\w*[^\W_]\b")
        named = {word for text in texts for word in name.findall(text)}
        self.assertEqual(named - declared - {"tl_X_opts", "tl_X_make", "tl_X_defaults"}, set())

    def test_every_function_has_a_man_page_that_describes_it(self) -> None:
        for function in self.functions:
            with self.subTest(function):
                page = plain(self.man_page(function))
                self.assertRegex(page, r"NAME \w+ - \w")
                self.assertRegex(page, rf"#include <thinloop/\w+\.h>")
                self.assertRegex(page, rf"\b{function} ?\(")
                self.assertRegex(page, r'"DESCRIPTION" .{15}')

    def test_no_word_of_a_header_is_lost_from_the_man_pages(self) -> None:
        pages = self.prefix.glob("share/man/man?/*")
        printed = set(re.findall(r"\w+", " ".join(plain(page.read_text()) for page in pages)))
        for name, header in self.headers.items():
            with self.subTest(name):
                comments = " ".join(COMMENT.findall(PRIVATE.sub("", header)))
                words = re.findall(r"\w+", comments.replace("\\", ""))
                self.assertEqual(set(words) - printed, set())

    def test_a_functions_page_has_the_whole_of_its_comment(self) -> None:
        headers = "".join(self.headers.values())
        above = r"^/\*((?:(?!\*/).)*)\*/\n(?!typedef|#)[^\n]*?\b(tl_\w+)\("
        comments = re.findall(above, headers, re.MULTILINE | re.DOTALL)
        self.assertGreater(len(comments), 350)
        for comment, function in comments:
            with self.subTest(function):
                printed = iter(re.findall(r"\w+", plain(self.man_page(function))))
                words = re.findall(r"\w+", comment.replace("\\", ""))
                self.assertEqual([word for word in words if word not in printed], [])

    def test_every_struct_has_a_man_page_with_its_members(self) -> None:
        structs = re.findall(r"^typedef struct {\n((?: .*\n|\n)*)} (\w+);", self.code, re.MULTILINE)
        self.assertGreater(len(structs), 40)
        for members, name in structs:
            with self.subTest(name):
                page = plain(self.man_page(name))
                self.assertRegex(page, rf"NAME {name} - \w+ .* thinloop-\w+\(3\)")
                for member in re.findall(r"^    \S.*?(\w+);", members, re.MULTILINE):
                    self.assertRegex(page, rf"\b{member}\b")

    def test_code_keeps_its_quotes(self) -> None:
        self.assertIn('".tl-replace-"', plain(self.man_page("TL_REPLACE_PREFIX")))
        self.assertIn('make("chain.pem", "key.pem");', plain(self.man_page("thinloop-tls")))

    def test_the_overview_leads_to_every_header(self) -> None:
        overview = plain(self.man_page("thinloop", "7"))
        for name in self.headers.keys() - {"thinloop"}:
            self.assertIn(f"thinloop-{name}(3)", overview)
            self.assertIn(f"/{name}.h>", plain(self.man_page(f"thinloop-{name}")))

    def test_no_man_page_hides_one_of_the_systems(self) -> None:
        names = [page.name for page in self.prefix.glob("share/man/*/*")]
        self.assertEqual([name for name in names if not re.match("tl_|TL_|thinloop", name)], [])

    def test_the_tutorial_quotes_its_programs_exactly(self) -> None:
        docs = self.prefix / "share/doc/thinloop/docs"
        programs = [program.read_text() for program in docs.glob("tutorial/*.c")]
        blocks = FENCED.findall((docs / "tutorial.md").read_text())
        quotes = [code for language, code in blocks if language == "c"]
        self.assertGreater(len(quotes), 7)
        for quote in quotes:
            forms = [textwrap.indent(quote, " " * depth) for depth in (0, 4, 8)]
            self.assertTrue(any(form in text for form in forms for text in programs), quote)


if __name__ == "__main__":
    unittest.main()
