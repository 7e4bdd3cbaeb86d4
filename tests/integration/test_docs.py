import re
from pathlib import Path

from docs.generate_reference import OUTPUT_PATH, render_reference

ROOT = Path(__file__).parents[2]


def test_reference_page_matches_the_docstrings():
    assert OUTPUT_PATH.read_text() == render_reference(), "Run python -m docs.generate_reference"


def test_relative_links_point_to_existing_files():
    broken = [
        (page.name, target)
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
        for target in re.findall(r"\]\(([^):#]+)[#)]", page.read_text())
        if not (page.parent / target).exists()
    ]
    assert broken == []
