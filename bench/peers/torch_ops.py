#!/usr/bin/env python3
"""PyTorch's side of bench/ops.lua, which says what to time and describes the method.

    torch_ops.py JOBS.json

Prints a JSON list with the seconds that each job takes.
"""

import json
import sys
import time

import torch
import torch.nn.functional as F
from torch_bench import Step, keep_freed_memory


def elements(spec: dict) -> torch.Tensor:
    shape = spec["shape"]
    if "positions" in spec:
        return torch.randint(spec["positions"], shape)
    if "range" in spec:
        return torch.empty(shape).uniform_(*spec["range"])
    return torch.rand(shape) < 0.5 if "mask" in spec else torch.randn(shape)


def make_input(spec: dict, layout: str) -> torch.Tensor:
    x = elements(spec)
    if "dtype" in spec:
        x = x.to(getattr(torch, spec["dtype"]))
    if layout == "transposed" and x.dim() > 1:
        return x.mT.contiguous().mT
    return torch.stack((x, x), -1)[..., 0] if layout == "stepped" else x


def make_step(job: dict) -> Step:
    inputs = {name: make_input(spec, job["layout"]) for name, spec in job["inputs"].items()}
    forward = eval("lambda: " + job["torch"], {"torch": torch, "F": F, **inputs})
    if not job["backward"]:
        return forward
    leaves = [x.requires_grad_() for x in inputs.values() if x.is_floating_point()]
    result = forward()
    gradient = torch.randn_like(result)
    return lambda: torch.autograd.grad(result, leaves, gradient, retain_graph=True)


def best_time(step: Step, seconds: float) -> float:
    best, calls, stop = float("inf"), 0, time.perf_counter() + seconds
    while calls < 3 or time.perf_counter() < stop:
        start = time.perf_counter()
        step()
        best, calls = min(best, time.perf_counter() - start), calls + 1
    return best


if __name__ == "__main__":
    keep_freed_memory()
    with open(sys.argv[1]) as jobs:
        print(json.dumps([best_time(make_step(job), job["seconds"]) for job in json.load(jobs)]))
