"""Run the fuzzers: `NUMBA_BOUNDSCHECK=1 python -m tests.fuzz [NAME...]`.

Each does one round, or goes on for HORDEGRID_FUZZ_S seconds. A failure prints the round's seed, and
HORDEGRID_FUZZ_SEED starts from that.
"""

import faulthandler
import itertools
import json
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np

from hordegrid.spatial.jit import compile_with, helper, inline
from tests.fuzz import files, packets


def secrets(random, folder):
    scenario = files.scenario_in(folder, files.SECRETS)
    counts = packets.crowd_of_vandals(random, folder, 5, scenario)
    counts += packets.lone_client(random, folder, scenario)
    return counts + files.all_files(random, folder, files.SECRETS)


FUZZERS = {
    "packets": packets.crowd_of_vandals,
    "messages": packets.lone_client,
    "netem": files.netems,
    "maps": files.maps,
    "scenarios": files.scenarios,
    "snapshots": files.snapshot_files,
    "recordings": files.recordings,
    "terrain": packets.clients_on_a_map,
    "worlds_with_maps": files.worlds_with_maps,
    "secrets": secrets,
}
HUNG_AFTER_S = 600  # a first round compiles


@inline
def _byte_at(data, at):
    return data[at]


@helper
def _byte_after_first(data):
    return _byte_at(data[:1], 1)


def are_bounds_checked():
    """Read past the end of a slice, as deep in a kernel as the decoders do."""
    try:
        compile_with(lambda data: _byte_after_first(data), False, _nrt=False)(np.zeros(2, np.uint8))
    except IndexError:
        return True
    return False


def fuzz(name, first_seed, duration_s):
    counts, ends_s = Counter(), time.perf_counter() + duration_s
    for seed in itertools.count(first_seed):
        faulthandler.dump_traceback_later(HUNG_AFTER_S, exit=True, file=sys.__stderr__)
        with tempfile.TemporaryDirectory() as folder:
            try:
                counts += FUZZERS[name](Random(seed), Path(folder))
            except Exception as error:
                error.add_note(f"Replay it: HORDEGRID_FUZZ_SEED={seed} python -m tests.fuzz {name}")
                raise
            finally:
                faulthandler.cancel_dump_traceback_later()
        if time.perf_counter() >= ends_s:
            break
    named = {key if isinstance(key, str) else "{} {}".format(*key): n for key, n in counts.items()}
    return {"rounds": seed + 1 - first_seed} | dict(sorted(named.items()))


def main(names):
    if unknown := set(names) - set(FUZZERS):
        sys.exit(f"there is no fuzzer {min(unknown)!r}; the choices are {', '.join(FUZZERS)}")
    if not are_bounds_checked():
        sys.exit("a read out of bounds went unnoticed: set NUMBA_BOUNDSCHECK=1")
    faulthandler.enable()
    seed, duration_s = (os.getenv(f"HORDEGRID_FUZZ_{name}", "0") for name in ("SEED", "S"))
    for name in names or FUZZERS:
        print(json.dumps({"fuzzer": name} | fuzz(name, int(seed), float(duration_s))), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
