"""The README and the file reference, and helpers that extract their examples."""

import ast
import re

from support import ROOT_DIRECTORY

README = (ROOT_DIRECTORY / "README.md").read_text(encoding="utf-8")
FILE_REFERENCE = (ROOT_DIRECTORY / "data/README.md").read_text(encoding="utf-8")


def read_section(document, title):
    return document.split(f"\n## {title}")[1].split("\n## ")[0]


def extract_blocks(document, title, language="python"):
    return re.findall(f"```{language}\n(.*?)```", read_section(document, title), flags=re.S)


def parse_constants(block):
    return {line.targets[0].id: ast.literal_eval(line.value) for line in ast.parse(block).body}


def parse_inline_constants(prose):
    return parse_constants("\n".join(re.findall(r"`(\w+ = \w+)`", prose)))
