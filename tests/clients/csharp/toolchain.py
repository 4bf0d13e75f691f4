"""Builds the C# client and its programs, once for all the tests, and says how to run them."""

import functools
import hashlib
import os
import subprocess
from pathlib import Path

from filelock import FileLock

PACKAGE = Path(__file__).parents[3] / "clients/csharp"
PROJECTS = PACKAGE / "Dotnet~"
TARGETS = {"dotnet": "net8.0", "mono": "netstandard2.1"}
"""By the command that runs it."""
RUNTIMES = list(TARGETS)
_QUIET = {
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_NOLOGO": "1",
    "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "1",
    "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
    # The SDK's tools end before optimising their own code would pay.
    "DOTNET_TieredPGO": "0",
    "DOTNET_gcServer": "0",
}


def run(*command, timeout_s=600, **options):
    """Return the output of a command that must succeed."""
    result = subprocess.run(
        list(map(str, command)), capture_output=True, encoding="utf-8", timeout=timeout_s, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def dotnet(verb, *arguments, **options):
    """Run one of the SDK's commands, which leaves no build server behind."""
    flags = ["--disable-build-servers", "-maxcpucount:1"] * (verb in ("build", "pack"))
    return run("dotnet", verb, *arguments, *flags, env=os.environ | _QUIET, **options)


def building():
    """Hold this while a command writes to the projects' folders."""
    return FileLock(PROJECTS / "obj/build.lock")


def library(target):
    return _built("Hordegrid", target, "Hordegrid.dll")


def program(runtime, *arguments):
    """Return the command that runs the test program."""
    return [runtime, _built("Tests", TARGETS[runtime], "Hordegrid.Tests.dll"), *arguments]


def skirmish_sample():
    return ["dotnet", _built("Skirmish", "net8.0", "Skirmish.dll")]


def unity_sample():
    return _built("UnitySample", "netstandard2.1", "UnitySample.dll")


def _built(project, target, name):
    _build()
    return PROJECTS / project / "bin/Release" / target / name


@functools.cache
def _build():
    """MSBuild takes seconds to find that nothing has changed, so a digest tells that instead."""
    files = sorted(file for file in PACKAGE.rglob("*") if file.is_file())
    sources = [f for f in files if not {"bin", "obj"} & set(f.relative_to(PACKAGE).parts)]
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    stamp = PROJECTS / "obj/built.sha256"
    with building():
        if not stamp.exists() or stamp.read_text() != digest:
            dotnet("build", PROJECTS / "Hordegrid.sln", "--configuration=Release")
            stamp.write_text(digest)


if __name__ == "__main__":
    _build()
