"""The kernel cache finds a kernel's dependencies by reading import lines.

An import that it cannot read raises no error: the kernel just stays stale when that module changes.
"""

import ast
import tomllib
from pathlib import Path

import pytest

from hordegrid.spatial.jit.cache import _IMPORT

ROOT = Path(__file__).parents[3]
DECORATORS = {"compile_with", "helper", "inline", "spliced", "kernel", "threaded_kernel"}


def read_sources():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    sources = {}
    for package, folder in folders["package-dir"].items():
        for file in (ROOT / folder).rglob("*.py"):
            name = ".".join([package, *file.relative_to(ROOT / folder).with_suffix("").parts])
            sources[name.removesuffix(".__init__")] = file.read_text(encoding="utf-8")
    return sources


def is_ours(name):
    return name.partition(".")[0] == "hordegrid"


def running_nodes(node):
    """Walk a tree, but not what is there only for the type checker."""
    yield node
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from running_nodes(child)


def own_imports(tree):
    nodes = (node for node in running_nodes(tree) if isinstance(node, ast.ImportFrom))
    return [node for node in nodes if not node.level and is_ours(node.module)]


def applied_in(tree):
    """Yield what is called or used as a decorator. A mere variable may be named `kernel` too."""
    for node in ast.walk(tree):
        yield from (
            [node.func] if isinstance(node, ast.Call) else getattr(node, "decorator_list", ())
        )


def modules_behind_kernels(sources):
    """Return the modules that have kernels, and all that those import."""
    trees = {name: ast.parse(source) for name, source in sources.items()}
    found = set()
    waiting = [
        name
        for name, tree in trees.items()
        if any(getattr(n, "id", getattr(n, "attr", "")) in DECORATORS for n in applied_in(tree))
    ]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            for node in own_imports(trees[name]):
                for alias in node.names:
                    submodule = f"{node.module}.{alias.name}"
                    waiting.append(submodule if submodule in sources else node.module)
    return found


def banned_everywhere(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.level:
            yield node, "is relative"
        elif isinstance(node, ast.Import) and any(is_ours(alias.name) for alias in node.names):
            yield node, "must be `from hordegrid... import ...`"


def banned_behind_kernels(source, modules):
    tree, submodules = ast.parse(source), set()
    definitions = (n.lineno for n in tree.body if isinstance(n, ast.FunctionDef | ast.ClassDef))
    first_definition = min(definitions, default=float("inf"))
    seen = {
        source.count("\n", 0, found.start()) + 1: found[0] for found in _IMPORT.finditer(source)
    }
    for node in own_imports(tree):
        if not seen.get(node.lineno, "").startswith(ast.get_source_segment(source, node)):
            yield node, "is indented, or split in a way that the cache cannot read"
        elif node.lineno > first_definition:
            yield node, "comes after a definition, when the cache may have chosen its folder"
        for alias in node.names:
            prefix = f"{node.module}.{alias.name}."
            inside = (name.removeprefix(prefix) for name in modules if name.startswith(prefix))
            submodules |= {f"{alias.asname or alias.name}.{name}" for name in inside}
    for node in running_nodes(tree):
        if isinstance(node, ast.Attribute) and ast.unparse(node) in submodules:
            yield node, "reaches a module through its package"
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(
            ("import_module", "__import__")
        ):
            yield node, "imports at run time"


def faults_in(sources):
    behind_kernels = modules_behind_kernels(sources)
    return [
        f"{name}:{node.lineno}: `{ast.unparse(node)}` {fault}"
        for name, source in sources.items()
        for node, fault in (
            *banned_everywhere(source),
            *(banned_behind_kernels(source, sources) if name in behind_kernels else ()),
        )
    ]


def test_the_cache_can_follow_every_import_that_a_kernel_depends_on():
    sources = read_sources()
    assert "hordegrid.spatial.paths.sight" in modules_behind_kernels(sources)
    assert faults_in(sources) == []


def with_a_dependency(source):
    return {
        "hordegrid.fast": "from hordegrid.middle import N\n@kernel\ndef step(): return N",
        "hordegrid.middle": source,
        "hordegrid.limits": "",
        "hordegrid.limits.sizes": "N = 1",
        "hordegrid.command": "def main():\n    from hordegrid.fast import step",
    }


@pytest.mark.parametrize(
    "source",
    [
        "from .limits.sizes import N",
        "from . import limits",
        "import hordegrid",
        "import os, hordegrid.limits.sizes as sizes",
        "try:\n    from hordegrid.limits.sizes import N\nexcept ImportError:\n    N = 0",
        "if TYPE_CHECKING:\n    pass\nelse:\n    from hordegrid.limits.sizes import N",
        "def size():\n    from hordegrid.limits.sizes import N",
        "def size(): pass\nfrom hordegrid.limits.sizes import N",
        "M = 1; from hordegrid.limits.sizes import N",
        "from hordegrid.limits.sizes \\\n    import N",
        "from hordegrid.limits import (\n    other,  # (a comment)\n    sizes,\n)",
        "from hordegrid import limits\nN = limits.sizes.N",
        "N = importlib.import_module('hordegrid.limits.sizes').N",
    ],
)
def test_an_import_that_the_cache_would_miss_is_found(source):
    (fault,) = faults_in(with_a_dependency(source))
    assert fault.startswith("hordegrid.middle:")


@pytest.mark.parametrize(
    "source",
    [
        "from hordegrid.limits.sizes import N  # a comment",
        "from hordegrid.limits import (\n    sizes,\n)\nN = sizes.N",
        "if TYPE_CHECKING:\n    from hordegrid.command import main",
    ],
)
def test_the_usual_imports_pass(source):
    assert faults_in(with_a_dependency(source)) == []
