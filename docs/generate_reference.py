"""Write docs/reference.md from the docstrings: `python -m docs.generate_reference`."""

import re
from importlib import import_module
from pathlib import Path

import griffe
from griffe2md import default_config, render_object_docs

OUTPUT_PATH = Path(__file__).with_name("reference.md")
SOURCE_DIRECTORY = Path(__file__).parents[1] / "src"
EXTENSION_POINTS = [
    "modeling.spec.ModelSpec",
    "modeling.spec.ScoreFormat",
    "config.models.ModelSettings",
    "config.models.LabelTableSettings",
    "modeling.protocols.Model",
    "modeling.protocols.FittedModel",
    "modeling.inputs.ModelInputs",
    "sources.spec.SourceSpec",
    "features.spec.FeatureSetSpec",
]
OPTIONS = default_config | {
    "heading_level": 3,
    "members_order": "source",
    "inherited_members": False,
    "show_if_no_docstring": False,
    "show_root_full_path": False,
    "show_root_members_full_path": False,
    "show_object_full_path": False,
    "show_bases": False,
    "summary": False,
}


def render_reference() -> str:
    """Return the Markdown of the page."""
    package = griffe.load("urbanlens", search_paths=[SOURCE_DIRECTORY], docstring_parser="google")
    api = import_module("urbanlens.api")
    functions = [getattr(api, name) for name in sorted(api.__all__, key=str.lower)]
    paths = [f"{item.__module__}.{item.__name__}".removeprefix("urbanlens.") for item in functions]
    parts = [
        "# API reference",
        "Generated from the docstrings by `python -m docs.generate_reference`.",
        "## `urbanlens.api`",
        *(render_object_docs(package[path], OPTIONS, format_md=True) for path in paths),
        "## Extension points",
    ]
    for path in EXTENSION_POINTS:
        heading, _, body = render_object_docs(package[path], OPTIONS, format_md=True).partition(
            "\n"
        )
        parts += [heading, f"In `urbanlens.{path.rpartition('.')[0]}`.", body]
    text = "\n\n".join(part.strip() for part in parts) + "\n"
    # griffe2md links every type to an anchor, and most of those are not on this page.
    return re.sub(r"\[([^][]+)\]\(#[^)]*\)", r"\1", text)


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_reference(), encoding="utf-8")
