"""Remakes the templates' sample images. They show nobody: the faces are MobileStyleGAN's.

It needs `pip install --no-deps random-face==2021.7.21.1 openvino`.
"""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import openvino
import torch
from PIL import Image, ImageOps

FOLDER = Path(__file__).parents[2] / "workflows" / "samples"
PORTRAIT = (216, 300)
TRUNCATION, VARIATION = 0.75, 0.3
# Each portrait is a person's number, and that of a stranger from whom a little is mixed in, to make another photograph.
SAMPLES = {
    "clones": [(54, 36), (70, 34), (54, 28), (67, 50)],
    "group": [(67, 50), (31, 33), (70, 34), (64, 38)],
    "woman": [(31, 101)],
    "man": [(70, 81)],
}


def main() -> None:
    files, core = Path(str(distribution("random-face").locate_file("random_face/data"))), openvino.Core()
    core.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    mapping, synthesis = (core.compile_model(files / f"{name}Network.xml", "CPU") for name in ("Mapping", "Synthesis"))
    torch.manual_seed(0)
    styles = np.concatenate([mapping(noise.numpy())[0] for noise in torch.randn(104, 1, 512)])
    mean = styles.mean(axis=0)

    FOLDER.mkdir(exist_ok=True)
    for name, people in SAMPLES.items():
        sample = Image.new("RGB", (PORTRAIT[0] * len(people), PORTRAIT[1]))
        for place, (person, stranger) in enumerate(people):
            style = mean + TRUNCATION * (styles[person] - mean + VARIATION * (styles[stranger] - mean))
            pixels = synthesis(style[None])[0][0].clip(-1, 1).transpose(1, 2, 0) * 127.5 + 127.5
            sample.paste(ImageOps.fit(Image.fromarray(pixels.astype(np.uint8)), PORTRAIT), (place * PORTRAIT[0], 0))
        sample.save(FOLDER / f"{name}.jpg", quality=88)


if __name__ == "__main__":
    main()
