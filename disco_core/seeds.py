import numpy as np

_BITS = 48  # a browser rounds whole numbers from 2**53, so a larger seed could not be typed back in


def derived_seed(*parts: int) -> int:
    """A seed unrelated to its parts. With seed + 1, runs from consecutive seeds would end on the same image."""
    return int(np.random.SeedSequence(parts).generate_state(1, np.uint64)[0]) % 2**_BITS
