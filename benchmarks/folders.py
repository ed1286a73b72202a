"""`score` against a stock insightface script, and `curate` on a small and a large folder, each run as users run it.

`speed` needs an idle machine. `curating` takes a folder from `generate mini-photo`, and plants copies in it.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from pictures import ASSETS, load_pictures
from PIL import Image, ImageEnhance, ImageOps
from report import print_table

PACK = str(ASSETS["FACE_PACK"])
STOCK = """
import json, sys, cv2, numpy as np, onnxruntime
from pathlib import Path
from insightface.app import FaceAnalysis
options = onnxruntime.SessionOptions()
if sys.argv[3] == "tuned":
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
app = FaceAnalysis(sys.argv[2], providers=["CPUExecutionProvider"], sess_options=options)
app.prepare(ctx_id=0, det_thresh=0.7, det_size=(640, 640))
verdicts = {}
for file in Path(sys.argv[1]).iterdir():
    faces = [face.normed_embedding for face in app.get(cv2.imread(str(file)))]
    verdicts[file.name] = [len(faces), bool(faces) and bool(np.triu(np.inner(faces, faces), 1).max() >= 0.5)]
print(json.dumps(verdicts))
"""


def run(home: Path, *arguments: object, cache: str = "") -> tuple[float, float, float, str]:
    """Return Python's wall seconds, CPU seconds, peak GB and output. By default, it starts with an empty cache."""
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    environment["DISCO_CACHE"] = cache or tempfile.mkdtemp(dir=home)
    began, command = time.perf_counter(), [sys.executable, *map(str, arguments)]
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as child:
        output, (_, status, usage) = child.stdout.read() if child.stdout else "", os.wait4(child.pid, 0)
    assert status == 0, command
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6, output


@contextmanager
def one_busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True) as loop:
        try:
            yield
        finally:
            loop.kill()


def speed(pictures: int = 150, side: int = 1024) -> None:
    """Times are less each program's start-up, which a folder of one image gives."""
    sources, rows = load_pictures(ASSETS["GROUP_PICTURES"]), []
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        for suffix, count in [("one", 1), ("jpg", pictures), ("png", pictures)]:
            (home / suffix).mkdir()
            for index, source in zip(range(count), cycle(sources)):
                cut = source.crop((index // len(sources), 0, *source.size)).resize((side, side))
                cut.save(home / suffix / f"{index}.{suffix.replace('one', 'jpg')}", quality=92, compress_level=4)

        def timed(way: str, folder: str) -> tuple[float, str]:
            ours = "-m", "training.evaluate", "score", home / folder, "--face-pack", PACK, "--mode", way
            theirs = "-c", STOCK, home / folder, PACK, way
            seconds, *_, output = run(home, *(theirs if way in ("stock", "tuned") else (*ours, "--output", home / way)))
            return seconds, output

        start_up = {way: timed(way, "one")[0] for way in ("stock", "thorough")}
        start_up |= {"tuned": start_up["stock"], "paper": start_up["thorough"]}
        for folder in ("jpg", "png"):
            results = {way: timed(way, folder) for way in start_up}
            theirs, ours = json.loads(results["stock"][1].splitlines()[-1]), _rows(home / "paper")
            same = sum(theirs[row["file"]] == [row["faces"], row["duplicate"]] for row in ours)
            rows.append({"files": folder, **{way: results[way][0] - start_up[way] for way in results}, "same": same})
        with one_busy_core():
            busy = timed("thorough", "png")[0] / results["thorough"][0]
    print_table(rows)
    print_table(
        [{"start_up_ours": start_up["paper"], "start_up_stock": start_up["stock"], "times_as_long_if_busy": busy}]
    )


def curating(generated: Path, /, times: int = 10) -> None:
    """The large folder has each image `times` times, lit and cut differently, so that most faces have many matches."""
    with tempfile.TemporaryDirectory() as name:
        home, cache, files = Path(name), f"{name}/cache", sorted(generated.glob("*.png"))
        prompts = {row["file"]: row["prompt"] for row in map(json.loads, (generated / "prompts.jsonl").open())}
        for folder, repeats in [("small", 1), ("large", times)]:
            (home / folder).mkdir()
            listed = []
            for turn, (index, file) in product(range(repeats), enumerate(files)):
                # Every twentieth is a copy of the one before: the same, mirrored, or as a JPEG.
                kind, source = index % 60 // 20 if index % 20 == 19 else None, files[index - (index % 20 == 19)]
                picture = ImageEnhance.Brightness(Image.open(source)).enhance(1 - 0.02 * turn)
                listed.append(
                    {"file_name": f"{turn}-{file.stem}.{'jpg' if kind == 2 else 'png'}", "text": prompts[source.name]}
                )
                (ImageOps.mirror(picture) if kind == 1 else picture).save(
                    home / folder / listed[-1]["file_name"], quality=95
                )
            (home / folder / "metadata.jsonl").write_text("\n".join(map(json.dumps, listed)))
            command = "-m", "training.curate", home / folder, "--face-pack", PACK, "--output", home / f"{folder}-out"
            first, again = (run(home, *command, cache=f"{cache}-{folder}") for _ in range(2))
            print(first[3], end="", flush=True)
            print_table(
                [{"pictures": len(listed), "wall": first[0], "cpu": first[1], "gb": first[2], "rerun_cpu": again[1]}]
            )
            if folder == "small":
                print_table([_brute_force(home / "small", home / "small-out", Path(f"{cache}-small"))])


def _brute_force(folder: Path, output: Path, cache: Path) -> dict[str, Any]:
    """Compare every pair of kept faces, and take the images that pass in order, with the same measurements."""
    from training.common.cache import CACHE_FILE, open_cache
    from training.evaluate.options import ScoreOptions
    from training.evaluate.score import measure_folder
    from training.evaluate.score.entries import Entry
    from training.evaluate.score.metrics import face_metric

    rows = list(csv.DictReader((output / "manifest.csv").open(encoding="utf-8")))
    rows = [row for row in rows if row["kept"] == "true" or row["matched"]]
    with open_cache(cache / CACHE_FILE) as kept:
        metrics = {"faces": face_metric(PACK, ScoreOptions(folder, output))}
        found = measure_folder([Entry(row["file"], folder / row["file"]) for row in rows], metrics, kept)
    each, threshold = (
        [one.values["faces"].embeddings for one in found],
        json.loads((output / ".delivery.json").read_text())["threshold"],
    )
    delivered = np.concatenate([faces for faces, row in zip(each, rows, strict=True) if row["kept"] == "true"])
    first_come: list[np.ndarray] = []
    for faces in each:
        first_come += [faces] * all((faces @ other.T).max() < threshold for other in first_come)
    return {
        "passed": len(rows),
        "kept": sum(row["kept"] == "true" for row in rows),
        "first_come": len(first_come),
        "closest_kept_pair": f"{np.triu(delivered @ delivered.T, 1).max():.4f} of {threshold}",
    }


def _rows(scores: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, (scores / "images.jsonl").read_text().splitlines()))


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"speed": speed, "curating": curating}, description=__doc__)
