"""pyproject.toml declares what the code imports, and constraints.txt pins it."""

import ast
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PRODUCT_FOLDERS = [*PYPROJECT["tool"]["setuptools"]["package-dir"].values(), "examples", "deploy"]
EXTRAS = PYPROJECT["project"]["optional-dependencies"]


def by_name(lines):
    return {canonicalize_name(each.name): each for each in map(Requirement, lines)}


REQUIRED = by_name(PYPROJECT["project"]["dependencies"])
PINNED = {
    name: Version(next(iter(each.specifier)).version)
    for name, each in by_name((ROOT / "constraints.txt").read_text().split()).items()
}


def third_party_imports(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        names += [node.module] if isinstance(node, ast.ImportFrom) else []
        yield from {name.partition(".")[0] for name in names} - {
            *sys.stdlib_module_names,
            "hordegrid",
            "tests",
        }


def undeclared_imports(folders, extras):
    declared = set(REQUIRED).union(*(by_name(EXTRAS[extra]) for extra in extras))
    providers = metadata.packages_distributions()
    return {
        module: str(file.relative_to(ROOT))
        for folder in folders
        for file in (ROOT / folder).rglob("*.py")
        for module in third_party_imports(file)
        if declared.isdisjoint(map(canonicalize_name, providers.get(module, [module])))
    }


def test_the_product_imports_only_declared_packages():
    assert undeclared_imports(PRODUCT_FOLDERS, ["bench", "postgres", "ray"]) == {}


def test_the_tests_import_only_declared_packages():
    assert undeclared_imports(["tests"], ["test"]) == {}


def test_every_declared_package_is_pinned_within_its_range():
    for lines in (PYPROJECT["project"]["dependencies"], *EXTRAS.values()):
        for name, requirement in by_name(lines).items():
            assert PINNED[name] in requirement.specifier, name


@pytest.mark.parametrize("name", ["numba", "llvmlite", "pynacl"])
def test_packages_whose_internals_we_use_exclude_the_next_minor_release(name):
    assert f"{PINNED[name].major}.{PINNED[name].minor + 1}" not in REQUIRED[name].specifier
