"""What only a GPU can show: training speed on a full-size FLUX with random weights, face speed, ratios, and the
peak memory of each family under its plan for a 24 GB GPU.

Needs an 80 GB GPU and the test face pack that `make test` fetches, and no network. Without a GPU it runs the same
code on a tiny model, whose timings say nothing about FLUX.
"""

import time
from dataclasses import dataclass

import torch
import tyro
from gpu_faces import face_row
from gpu_memory import measured_rows, offloaded_text_seconds
from gpu_training import Bench
from report import print_json, print_table

from training.memory.speed import peak_flops


@dataclass(frozen=True)
class Settings:
    tiny: bool = not torch.cuda.is_available()
    compile: bool = torch.cuda.is_available()
    """Add the rows for --model.compile, which take most of the time."""
    minutes: float = 8
    """No row starts in the last quarter of this time, so that the whole ends within it."""


def main(settings: Settings) -> None:
    last_start = time.monotonic() + 0.75 * 60 * settings.minutes
    device = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")
    name = torch.cuda.get_device_name() if device.type == "cuda" else "CPU"
    peak = peak_flops(device, side=256 if settings.tiny else 8192) / 1e12
    print(f"{name}: {peak:.1f} TFLOP/s on a bfloat16 matrix product\n", flush=True)

    faces = face_row(device, batch=2 if settings.tiny else 21, rounds=1 if settings.tiny else 5)
    print_table([faces])

    memory = list(measured_rows(device, settings.tiny))
    print_table(memory)
    text_seconds = offloaded_text_seconds(device, settings.tiny)
    print(f"A text encoder off the card takes {text_seconds:.2f} s for a prompt\n", flush=True)

    bench = Bench(device, settings.tiny)
    cosine = bench.gradient_cosine()
    print(f"Cosine of the `paper` gradient and the plain loop's: {cosine:.4f}\n", flush=True)
    rows: list[dict] = []
    for row in bench.rows(settings.compile):
        plain = (rows or [row])[0]["seconds_per_picture"]
        rows.append(row | {"speedup": plain / row["seconds_per_picture"], "share_of_peak": row["tflops"] / peak})
        print(rows[-1], flush=True)
        if time.monotonic() > last_start:
            print("Out of time: any later rows are left out. --minutes allows more.")
            break
    print_table(rows)
    results = {"peak_tflops": peak, "faces": faces, "gradient_cosine": cosine, "training": rows}
    results |= {"memory": memory, "offloaded_text_seconds": text_seconds}
    print_json({"device": name, "tiny": settings.tiny, **results})


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
