"""Time rivals in turns, and print Markdown tables."""

import gc
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from multiprocessing import get_context
from statistics import median
from time import perf_counter


def clock(run):
    start = perf_counter()
    run()
    return perf_counter() - start


def fresh(measure, *args, processes=5):
    """Run `measure`, which gives a few numbers, in new processes. Each number becomes a tuple."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = [pool.submit(measure, *args).result() for _ in range(processes)]
    return list(zip(*runs, strict=True))


def ratio(ours, theirs):
    """The median and the range of the peer's time over ours, process by process."""
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    form = ",.0f" if min(ratios) >= 20 else ".1f"
    return f"{median(ratios):{form}}× ({min(ratios):{form}}–{max(ratios):{form}})"


def compared(ours, theirs):
    """Three cells from the times that `fresh` gives: both medians, and the ratio."""
    return [median(ours), median(theirs), ratio(ours, theirs)]


def race(*rivals, repeats=1, rounds=5):
    """Seconds per call for each rival: the median of several rounds, taken in turns."""
    times = [[] for _ in rivals]
    for _ in range(rounds):
        for run, mine in zip(rivals, times, strict=True):
            gc.collect()  # so that nobody pays for a rival's garbage
            start = perf_counter()
            for _ in range(repeats):
                run()
            mine.append((perf_counter() - start) / repeats)
    return [median(mine) for mine in times]


def cell(item):
    if not isinstance(item, float):
        return item
    scale, unit = (1, "s") if item >= 1 else (1e3, "ms") if item >= 1e-3 else (1e6, "µs")
    return f"{item * scale:.3g} {unit}"


def spread(times):
    """The median and the range of the times that `fresh` gives."""
    return f"{cell(median(times))} ({cell(min(times))}–{cell(max(times))})"


def report(header, rows):
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)
    print()
