"""Prints the best rate of a large matrix product, in operations a second: `product_rate.py DTYPE DEVICE`."""

import sys
import timeit

import torch

if __name__ == "__main__":
    matrix = torch.ones(2048, 2048, dtype=getattr(torch, sys.argv[1]), device=sys.argv[2])
    print(2 * 2048**3 / min(timeit.repeat(lambda: (matrix @ matrix)[0, 0].item(), number=1, repeat=10)))
