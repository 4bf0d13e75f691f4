"""Run the simulation: `python -m tests.simulation 17` prints one seed's events, and
`python -m tests.simulation 0 10000` runs the seeds from 0 to 9,999.
"""

import argparse
import gc
import logging
import sys
from collections import Counter
from pprint import pprint

from tests.simulation.schedule import draw_schedule
from tests.simulation.trial import SeedFailedError, run_seed


def replay(seed):
    pprint({k: v for k, v in vars(draw_schedule(seed)).items() if k != "faults"}, sort_dicts=False)
    print(f"Seed {seed} passed, with the fingerprint {run_seed(seed, print).fingerprint}.")


def sweep(seeds):
    """Return how many failed."""
    logging.getLogger("hordegrid").disabled = True  # Lost gateways are logged as errors.
    failures, seeds_with = 0, Counter()
    for done, seed in enumerate(seeds, 1):
        try:
            seeds_with.update(list(+run_seed(seed).coverage))
        except SeedFailedError as error:
            failures += 1
            print(error, flush=True)
        # A trial's large pools are in cycles. Freezing spares later collections numba's objects.
        gc.collect()
        gc.freeze()
        if done % 500 == 0 or done == len(seeds):
            print(f"{done:,} of {len(seeds):,} seeds run, {failures:,} failed", flush=True)
    print("Seeds that had:", ", ".join(f"{name} {n:,}" for name, n in sorted(seeds_with.items())))
    return failures


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int, nargs="?", help="the first seed not to run")
    options = parser.parse_args()
    if options.end is None:
        replay(options.first)
    elif options.end <= options.first:
        parser.error("the end must be greater than the first seed")
    else:
        sys.exit(1 if sweep(range(options.first, options.end)) else 0)
