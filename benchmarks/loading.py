"""The RAM that loading a model takes, from a diffusers folder and from single files, against the model's own size."""

import json
import runpy
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from diffusers import Krea2Transformer2DModel
from report import print_table
from safetensors.torch import save_file

from training.config.presets import defaults
from training.session.model import load_model

FILES = {"bf16 file": torch.bfloat16, "fp8 file": torch.float8_e4m3fn, "fp32 file": torch.float32}


def kilobytes(name: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{name}:")[2].split()[0])


def measure(source: str, folder: str) -> dict[str, float]:
    """Every weight is touched, since a mapped file takes no RAM until it is."""
    before = kilobytes("VmRSS")
    policy, _ = load_model(replace(defaults("krea2").model, source=source, pipeline=folder), torch.device("cpu"))
    size = sum(weight.nbytes for weight in policy.transformer.parameters() if weight.amax().isfinite())
    return {"model_gb": size / 1e9, "peak_over_model": 1024 * (kilobytes("VmHWM") - before) / size}


def main(home: Path) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    pipelines = runpy.run_module("support.pipelines")
    folder = pipelines["build_krea2_pipeline"](home / "folder")
    wide = {"num_layers": 16, "num_attention_heads": 16, "num_key_value_heads": 4, "intermediate_size": 5504}
    transformer = Krea2Transformer2DModel.from_config({**pipelines["tiny_krea2"]().config, **wide}).bfloat16()
    transformer.save_pretrained(folder / "transformer")
    sources = {"folder": folder, **{name: home / f"{name}.safetensors" for name in FILES}}
    for name, dtype in FILES.items():
        save_file({key: weight.to(dtype) for key, weight in transformer.state_dict().items()}, sources[name])
    outputs = (subprocess.check_output([sys.executable, __file__, source, folder]) for source in sources.values())
    print_table([{"source": name, **json.loads(output)} for name, output in zip(sources, outputs, strict=True)])


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(*sys.argv[1:])))
    else:
        with tempfile.TemporaryDirectory() as home:
            main(Path(home))
