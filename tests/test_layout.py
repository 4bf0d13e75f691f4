"""The repository keeps the shape that docs/architecture.md describes."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
MAX_MODULES = 15
TEST_SUITES = {
    "clients",
    "compatibility",
    "conformance",
    "deploy",
    "examples",
    "fuzz",
    "simulation",
}
PACKAGES = {
    ".".join([top, *init.parent.relative_to(ROOT / folder).parts]): init.parent
    for top, folder in SETUP["package-dir"].items()
    for init in (ROOT / folder).rglob("__init__.py")
}
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_every_package_is_installed():
    assert sorted(SETUP["packages"]) == sorted(PACKAGES)


@pytest.mark.parametrize("name", sorted(PACKAGES))
def test_a_package_is_small_and_says_what_its_job_is(name):
    modules = [file for file in PACKAGES[name].glob("*.py") if file.stem != "__init__"]
    assert len(modules) <= MAX_MODULES
    assert ast.get_docstring(ast.parse((PACKAGES[name] / "__init__.py").read_text()))


def test_the_tests_mirror_the_source():
    folders = {
        file.parent.relative_to(ROOT / "tests") for file in ROOT.glob("tests/*/**/test_*.py")
    }
    mirrored = [folder for folder in folders if folder.parts[0] not in TEST_SUITES]
    assert [folder for folder in mirrored if ROOT / folder not in PACKAGES.values()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_names_only_files_and_headings_that_exist(page):
    text = page.read_text(encoding="utf-8")
    tops = "|".join([*SETUP["package-dir"].values(), "clients", "tests", "deploy", "examples"])
    paths = re.findall(rf"`((?:{tops})/[\w./-]*)`", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not heading or heading in anchors_of(target), f"{file}#{heading}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
