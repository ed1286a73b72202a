from concurrent.futures import ThreadPoolExecutor

import torch

from disco_core.workers import in_parallel


def test_each_worker_has_one_thread_and_nobody_else_loses_any():
    usual = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert in_parallel(lambda item: (item, torch.get_num_threads()), range(9)) == [(n, 1) for n in range(9)]
        assert torch.get_num_threads() == ThreadPoolExecutor().submit(torch.get_num_threads).result() == 3
    finally:
        torch.set_num_threads(usual)
