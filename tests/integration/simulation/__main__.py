import argparse
import logging
from multiprocessing import Pool

from tests.integration.simulation.world import FAULTS_A_RUN, simulate


def main():
    parser = argparse.ArgumentParser(description="Drive the real loop through seeded faults.")
    parser.add_argument("--faults", type=int, default=10_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int, help="one for each core by default")
    parser.add_argument("--seed", type=int, help="replay only this run, with the service's log")
    options = parser.parse_args()
    if options.seed is not None:
        logging.basicConfig(level=logging.INFO, format="%(message)s")
        simulate(options.seed, log=True)
        return
    seeds = range(options.first_seed, options.first_seed - (-options.faults // FAULTS_A_RUN))
    with Pool(options.processes) as pool:
        checked = sum(pool.imap_unordered(simulate, seeds))
    print(f"{len(seeds) * FAULTS_A_RUN:,} faults, {checked:,} complete windows, no promise broken.")


if __name__ == "__main__":
    main()
