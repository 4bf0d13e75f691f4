"""The C# client's folder is a package that Unity can import, and its code is tidy."""

import json
import re
import tomllib

from tests.clients.csharp.meta_files import imported, meta_of
from tests.clients.csharp.toolchain import PACKAGE, dotnet, unity_sample


def test_everything_that_unity_imports_has_a_meta_file_and_no_other_is_left():
    metas = sorted(PACKAGE.rglob("*.meta"))
    assert metas == sorted(map(meta_of, imported())), "python -m tests.clients.csharp.meta_files"
    guids = {re.search(r"^guid: ([0-9a-f]{32})$", meta.read_text(), re.M)[1] for meta in metas}
    assert len(guids) == len(metas)


def test_unity_sees_only_the_library_even_after_a_build():
    assert unity_sample().exists()
    files = {path.relative_to(PACKAGE).as_posix() for path in imported() if path.is_file()}
    sources = {name for name in files if re.fullmatch(r"Runtime/([A-Z]\w+/)?[\w.]+\.cs", name)}
    others = {"LICENSE.md", "README.md", "package.json", "Runtime/Hordegrid.asmdef"}
    assert files - sources == others
    # Unity and other projects that include the sources do not read our project's settings.
    assert all((PACKAGE / name).read_text().startswith("#nullable enable") for name in sources)


def test_the_manifests_agree_with_the_servers():
    manifest = json.loads((PACKAGE / "package.json").read_text())
    root = PACKAGE.parents[1]
    version = tomllib.loads((root / "pyproject.toml").read_text())["project"]["version"]
    assert manifest["version"] == version
    assert f"<Version>{version}<" in (PACKAGE / "Dotnet~/Hordegrid/Hordegrid.csproj").read_text()
    assert (PACKAGE / "LICENSE.md").read_text() == (root / "LICENSE").read_text()
    assert "dependencies" not in manifest
    assert all((PACKAGE / sample["path"]).is_dir() for sample in manifest["samples"])
    assert json.loads((PACKAGE / "Runtime/Hordegrid.asmdef").read_text())["noEngineReferences"]


def test_the_code_is_formatted():
    dotnet("format", "whitespace", PACKAGE, "--folder", "--verify-no-changes")
