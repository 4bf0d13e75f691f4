import os
import subprocess
import sys
import types

import pytest

from hordegrid.spatial.jit import cache
from hordegrid.spatial.jit.cache import UNUSED_LIFETIME_S, cache_folder, is_unfilled, prune

SOURCES = {
    "caller": "from hordegrid.made_up.callee import (\n    step,\n)\n",
    "callee": "from hordegrid.made_up import constants\n",
    "constants": "SPEED = 1\n",
    "unrelated": "",
}


def clear_memos():
    for function in (
        cache_folder,
        cache._direct_imports,
        cache._source,
    ):
        function.cache_clear()


@pytest.fixture
def folder_now(tmp_path, monkeypatch):
    """Return a function that gives the folder that a fresh process would pick for `caller`."""
    monkeypatch.setenv("HORDEGRID_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("NUMBA_BOUNDSCHECK", raising=False)
    for name, source in SOURCES.items():
        module = types.ModuleType(f"hordegrid.made_up.{name}")
        module.__file__ = str(tmp_path / f"{name}.py")
        (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.setitem(sys.modules, module.__name__, module)

    def pick():
        clear_memos()
        return cache_folder("hordegrid.made_up.caller")

    yield pick
    clear_memos()


@pytest.mark.parametrize("edited", SOURCES)
def test_the_folder_follows_the_module_and_all_it_imports(folder_now, tmp_path, edited):
    before = folder_now()
    assert before.is_dir()
    (tmp_path / f"{edited}.py").write_text(SOURCES[edited] + "SPEED = 2\n")
    assert (folder_now() == before) == (edited == "unrelated")


def test_bounds_checking_gets_its_own_folder(folder_now, monkeypatch):
    plain = folder_now()
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    assert folder_now() != plain


def test_only_an_empty_folder_that_can_be_written_is_worth_filling(folder_now, monkeypatch):
    folder, module = folder_now(), "hordegrid.made_up.caller"
    assert is_unfilled(module)
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)  # Permissions would not stop root.
        assert not is_unfilled(module)
    (folder / "kernel.nbi").touch()
    assert not is_unfilled(module)


def test_an_old_cache_that_lacks_nothing_is_kept(folder_now):
    folder = folder_now()
    not_yet_imported = folder.with_name("later-" + "0" * 20)
    not_yet_imported.mkdir()
    (folder / "kernel.nbi").touch()
    for each in (folder, not_yet_imported):
        os.utime(each, (0, 0))
    assert (folder_now() / "kernel.nbi").exists()
    assert not_yet_imported.exists()


def test_pruning_takes_only_our_own_old_folders(tmp_path):
    ages_s = {
        "old.module-" + "a" * 20: UNUSED_LIFETIME_S + 1,
        "recent-" + "b" * 20: UNUSED_LIFETIME_S - 1,
        "holiday-photos": UNUSED_LIFETIME_S + 1,
    }
    now_s = 2_000_000_000
    for name, age_s in ages_s.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "content").touch()
        os.utime(tmp_path / name, (now_s - age_s, now_s - age_s))
    prune(tmp_path, now_s)
    prune(tmp_path / "missing", now_s)
    assert {folder.name for folder in tmp_path.iterdir()} == set(list(ages_s)[1:])


def test_use_keeps_a_folder_and_a_new_one_prunes_the_rest(folder_now, monkeypatch):
    folder = folder_now()
    stale = folder.with_name("stale-" + "0" * 20)
    stale.mkdir()
    os.utime(stale, (0, 0))
    a_while_ago_s = folder.stat().st_mtime - 1000
    os.utime(folder, (a_while_ago_s, a_while_ago_s))
    assert folder_now().stat().st_mtime > a_while_ago_s + 500
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    folder_now()
    assert (folder.exists(), stale.exists()) == (True, False)


def test_kernels_are_reused_recompiled_and_run_without_a_cache(tmp_path):
    callee = "from hordegrid.spatial.jit import helper\n@helper\ndef speed(): return {}\n"
    source = tmp_path / "source"
    source.mkdir()
    (source / "caller.py").write_text(
        "from hordegrid.callee import speed\n"
        "from hordegrid.spatial.jit import kernel\n"
        "@kernel\ndef run(): return speed()\n"
    )
    script = (
        "import hordegrid, sys; hordegrid.__path__ = [*hordegrid.__path__, sys.argv[1]]\n"
        "from hordegrid.caller import run\n"
        "print(run(), len(run.stats.cache_hits))"
    )

    def result_and_hits(cache):
        environment = {**os.environ, "HORDEGRID_CACHE_DIR": str(tmp_path / cache)}
        command = [sys.executable, "-B", "-c", script, source]
        return subprocess.check_output(command, env=environment, text=True).split()

    (source / "callee.py").write_text(callee.format(1))
    assert result_and_hits("cache") == ["1", "0"]
    assert result_and_hits("cache") == ["1", "1"]
    source = source.rename(tmp_path / "reinstalled")
    assert result_and_hits("cache") == ["1", "1"]
    (source / "callee.py").write_text(callee.format(2))
    assert result_and_hits("cache") == ["2", "0"]
    assert result_and_hits("reinstalled/callee.py/not-a-folder") == ["2", "0"]


def test_all_kernels_load_from_the_cache_without_numbas_compiler():
    script = (
        "import sys; from hordegrid.kernels import compile_all; compile_all()\n"
        "print('numba.np.arraymath' in sys.modules)"
    )
    outputs = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert b"False\n" in outputs  # The first run may have to fill the cache.
