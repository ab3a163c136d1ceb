"""Prints where recbench's time goes on a GPU, for the workload's calls: `gpu_profile.py WORK`."""

import cProfile
import json
import pstats
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from reader import with_recbench

FUNCTIONS = ("prompt_tokens", "_admit", "_plan", "attend", "_attend_alone", "_normalise", "_rotate", "_extend")


def print_kernels(answer: Callable[[], object]) -> None:
    started = time.perf_counter()
    answer()
    seconds, peak = time.perf_counter() - started, torch.cuda.max_memory_allocated() / 2**20
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True) as profile:
        answer()
    kernels = [event for event in profile.key_averages() if event.device_time_total]
    busy, count = sum(each.device_time_total for each in kernels) / 1e6, sum(each.count for each in kernels)
    print(f"  In all: {seconds:.2f} s, {peak:.0f} MB of tensors. The GPU works for {busy:.2f} s in {count} kernels.")
    for kernel in sorted(kernels, key=lambda each: each.device_time_total, reverse=True)[:5]:
        print(f"    {kernel.device_time_total / 1e6 / busy:.0%} of the GPU's work: {kernel.key[:90]}")


def print_functions(answer: Callable[[], object]) -> None:
    with cProfile.Profile() as profile:
        answer()
    stats = pstats.Stats(profile).get_stats_profile()
    for name in FUNCTIONS:
        if found := stats.func_profiles.get(name):
            print(f"    {found.cumtime / stats.total_tt:.0%} of the time in Python: {name}, {found.ncalls} calls")


def main() -> None:
    work = json.loads(Path(sys.argv[1]).read_text())
    answer, batch = with_recbench(work), work["episodes"]
    answer(batch)
    print_kernels(lambda: answer(batch))
    print_functions(lambda: answer(batch))


if __name__ == "__main__":
    main()
