"""Fills the manual's two reference pages from the code, as MkDocs builds it."""

import io
from contextlib import redirect_stdout
from importlib import import_module

import griffe

import bandwise
from bandwise.cli.app import COMMANDS, run
from bandwise.training.registry import MODELS

PACKAGES = ("preprocess", "classifiers", "regressors", "selection", "standardisation", "networks", "simulate")


class CodeExamples(griffe.Extension):
    """griffe shows `>>>` lines as code only under the title `Examples:`, and runs them together otherwise."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")


def options():
    for name in COMMANDS:
        with redirect_stdout(io.StringIO()) as text:
            run([name, "--help"])
        yield f"## {name}\n\n```text\n{text.getvalue()}```"
    yield "## Settings of the models\n\nGive each as `--set KEY=VALUE`."
    for name, kind in MODELS.items():
        if rows := [f"| `{key}` | {setting.description} |" for key, setting in kind.settings().items()]:
            yield "\n".join([f"### {name}\n", "| Setting | Meaning |", "|---|---|", *rows])


def api():
    for package in (bandwise, *(import_module(f"bandwise.{name}") for name in PACKAGES)):
        yield f"## {package.__name__}"
        for member in (getattr(package, name) for name in package.__all__):
            if callable(member) and member.__module__.startswith("bandwise"):
                # The estimators' methods are scikit-learn's, so only the main classes list theirs.
                methods = "\n    options:\n      members: null" if package is bandwise else ""
                yield f"::: {member.__module__}.{member.__name__}{methods}"


def on_page_markdown(markdown, page, **_):
    filling = {"options.md": options, "api.md": api}.get(page.file.src_uri)
    return "\n\n".join([markdown, *filling()]) if filling else markdown
