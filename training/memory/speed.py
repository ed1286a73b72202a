"""How fast a GPU runs an image model."""

import time

import torch

H100_FLOPS = 315e12  # per second, measured on FLUX.1 in eager mode
SHARE_OF_PEAK = 0.42  # which that is of the same GPU's rate on a large matrix product


def peak_flops(device: torch.device, side: int = 4096, repeats: int = 50) -> float:
    """Time a large bfloat16 matrix product, which takes under a second on a GPU."""
    matrix = torch.randn(side, side, device=device, dtype=torch.bfloat16)
    (matrix @ matrix)[0, 0].item()  # reading a value waits for the GPU
    start = time.perf_counter()
    for _ in range(repeats):
        product = matrix @ matrix
    product[0, 0].item()
    return repeats * 2 * side**3 / (time.perf_counter() - start)


def model_flops(device: torch.device) -> float:
    return SHARE_OF_PEAK * peak_flops(device)
