"""The npm package, built once for all the tests that need it."""

import functools
import gzip
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
PACKAGE = ROOT / "clients/web"
TOOLS = PACKAGE / "node_modules/.bin"
QUIET = "--no-audit", "--no-fund", "--no-update-notifier", "--prefer-offline"


def run(*command, cwd=PACKAGE):
    """Return what a command prints, or fail with that."""
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_lock():
    """The skirmish page's build takes it too, since that builds this package."""
    (ROOT / "build").mkdir(exist_ok=True)
    return FileLock(ROOT / "build/web.lock")


@functools.cache
def build():
    """`npm install` compiles the package too. It is skipped while its output is up to date."""
    with build_lock():
        sources = [*PACKAGE.glob("*.json"), *PACKAGE.glob("src/**/*.ts")]
        output = PACKAGE / "dist/index.js"
        built_s = output.stat().st_mtime if output.exists() and (TOOLS / "esbuild").exists() else 0
        if any(source.stat().st_mtime > built_s for source in sources):
            run("npm", "install", *QUIET)


@functools.cache
def bundle():
    """Return all of the package with its dependencies, minified, as a game would ship it."""
    build()
    return run(TOOLS / "esbuild", "dist/index.js", "--bundle", "--minify", "--format=esm")


def pack(folder):
    """Return the file that `npm pack` makes, from a copy of the sources that has no build."""
    build()
    built = shutil.ignore_patterns("dist", "node_modules", "*.tgz")
    shutil.copytree(PACKAGE, folder, ignore=built, dirs_exist_ok=True)
    (folder / "node_modules").symlink_to(PACKAGE / "node_modules")
    run("npm", "pack", *QUIET, cwd=folder)
    (packed,) = folder.glob("*.tgz")
    return packed


def gzipped_bytes():
    return len(gzip.compress(bundle().encode()))
