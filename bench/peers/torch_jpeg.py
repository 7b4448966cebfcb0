#!/usr/bin/env python3
"""torchvision's side of the `jpeg` workload, on the files that bench/photos.lua makes.

    torch_jpeg.py FOLDER [--decoder torchvision|pillow]

A step is as many images as the folder has: random resized crop to 224x224, mirror, normalise,
batches of 64. There is a persistent worker for each core, and the sampler never ends, so no
worker waits for an epoch to start. Images stay uint8 until they are small, as torchvision's
guide to performance advises. peak_mb leaves the workers out.
"""

import argparse
import json
import os

import torch
from torch.utils.data import DataLoader, RandomSampler
from torchvision.datasets import ImageFolder
from torchvision.datasets.folder import pil_loader
from torchvision.io import decode_image
from torchvision.transforms import v2

from torch_bench import Bench, Step, keep_freed_memory, measure

BATCH = 64
DECODERS = {"torchvision": lambda path: decode_image(path, mode="RGB"), "pillow": pil_loader}


def jpeg(folder: str, decoder: str) -> Step:
    transform = v2.Compose([
        v2.RandomResizedCrop(224, antialias=True), v2.RandomHorizontalFlip(), v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225], inplace=True),
    ])
    dataset = ImageFolder(folder, transform, loader=DECODERS[decoder])
    batches = iter(DataLoader(dataset, BATCH, sampler=RandomSampler(dataset, num_samples=2**40),
                              num_workers=len(os.sched_getaffinity(0)), persistent_workers=True,
                              multiprocessing_context="fork"))

    def step() -> None:
        for _ in range(len(dataset) // BATCH):
            next(batches)

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", help="with a subfolder of images for each class")
    parser.add_argument("--decoder", default="torchvision", choices=list(DECODERS))
    parser.add_argument("--seconds", type=float, default=2.0, help="time spent sampling")
    args = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)
    figures = measure(Bench("cpu", "eager"), jpeg(args.folder, args.decoder), args.seconds)
    print(json.dumps({"workload": "jpeg", "device": "cpu", "mode": args.decoder, **figures}), flush=True)


if __name__ == "__main__":
    main()
