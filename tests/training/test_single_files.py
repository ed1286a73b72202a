"""Training from the files in a ComfyUI. They come from the real one, but for Qwen Image 2.1, which it lacks."""

import json
import re
import shutil

import numpy as np
import pytest
import torch
from diffusers import DiffusionPipeline
from diffusers.loaders import single_file_utils as converters
from diffusers.loaders.single_file_model import SINGLE_FILE_LOADABLE_CLASSES
from safetensors.torch import load_file, save_file
from support.assets import FACE_PACK
from support.comfy_loras import TINY_KREA2, in_comfyui
from support.families import ONE_OF_EACH, drawn, loaded, source
from support.runs import run, weights

from disco_core.errors import DiscoError
from training.config.parsing import parse
from training.prompts import Prompt
from training.session.model import check_model

pytestmark = [pytest.mark.comfy, pytest.mark.families]

_BLOCKS = {"depth": 1, "depth_single_blocks": 1}
# The tiny pipelines' transformers, in ComfyUI's words.
IN_COMFYUI = {
    "flux-dev": ("FLUX.1", _BLOCKS | {"hidden_size": 32, "num_heads": 2, "axes_dim": [4, 6, 6],
        "context_in_dim": 24, "vec_in_dim": 32}),
    "z-image": ("Z-Image", {"dim": 192, "n_heads": 3, "n_kv_heads": 3, "n_layers": 1,
        "n_refiner_layers": 1, "cap_feat_dim": 16, "axes_dims": [16, 24, 24]}),
    "flux2-klein-base": ("FLUX.2 klein 4B", _BLOCKS | {"hidden_size": 128, "num_heads": 1, "context_in_dim": 48}),
    "krea2": ("Krea 2", TINY_KREA2),
}  # fmt: skip
PROMPT = Prompt("Two people", 2)


@pytest.fixture(scope="module", autouse=True)
def narrow_flux():
    """diffusers' converter takes FLUX.1 to be 3,072 wide."""
    convert = converters.convert_flux_transformer_checkpoint_to_diffusers
    code = convert.__code__
    convert.__code__ = code.replace(co_consts=tuple(32 if each == 3072 else each for each in code.co_consts))
    yield
    convert.__code__ = code


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """For each preset: a diffusers folder, and beside it the same transformer as ComfyUI saves it."""
    home = tmp_path_factory.mktemp("single")
    saved = in_comfyui(home, {preset: (*shapes, None, None) for preset, shapes in IN_COMFYUI.items()})
    for preset in ONE_OF_EACH:
        pipeline = DiffusionPipeline.from_pretrained(source(tmp_path_factory, preset))
        own = pipeline.transformer.state_dict()
        if preset in saved:
            # ComfyUI narrows Z-Image's time embedder with the model.
            single = saved[preset] | {name: own[name] for name in own if name.startswith("t_embedder.")}
            named = {name.replace("y_norm.weight", "y_norm.scale"): each for name, each in single.items()}
            convert = SINGLE_FILE_LOADABLE_CLASSES[type(pipeline.transformer).__name__]["checkpoint_mapping_fn"]
            pipeline.transformer.load_state_dict(convert(named))
        else:
            single, mlp = dict(own), "transformer_blocks.0.img_mlp"
            single[f"{mlp}.gate_up.weight"] = torch.cat(
                [single.pop(f"{mlp}.{x}.weight") for x in ("gate_layer", "proj")]
            )
        pipeline.save_pretrained(home / preset)
        save_file(single, home / f"{preset}.safetensors")
    return home


def without_weights(folder, target, *networks):
    shutil.copytree(folder, target)
    for file in (file for network in networks for file in target.glob(f"{network}/*.safetensors")):
        file.unlink()
    return target


def transformer_of(tmp_path_factory, models, file, preset="krea2"):
    return loaded(tmp_path_factory, preset, source=str(file), pipeline=str(models / preset)).transformer.state_dict()


@pytest.mark.parametrize("preset", ONE_OF_EACH)
def test_a_single_file_trains_to_the_same_lora_as_its_folder(models, tmp_path, preset):
    (reward := tmp_path / "red.py").write_text("def red(images, *_): return images[..., 0].float().mean(dim=(1, 2))")
    (config := tmp_path / "red.json").write_text(
        json.dumps({"reward": {"custom": {"red": {"function": f"{reward}:red"}}}})
    )
    (prompts := tmp_path / "prompts.txt").write_text("Two people\n")
    options = (
        f"{preset} --config {config} --recipe fast --epochs 2 --faces.pack {FACE_PACK} --faces.mode paper --trackers "
        f"--prompts.file {prompts} --evaluation.prompts {prompts} --quality.model None --evaluation.quality None "
        "--sampling.size 32 --evaluation.size 32 --sampling.groups 1 --sampling.group-size 2 --sampling.steps 2 "
        "--model.text-tokens 16 --evaluation.validation-pictures 1 --evaluation.test-pictures 1"
    )
    rest = without_weights(models / preset, tmp_path / "rest", "transformer")
    whole = run(tmp_path / "whole", f"{options} --model.source {models / preset}")
    single = run(tmp_path / "single", f"{options} --model.source {models / preset}.safetensors --model.pipeline {rest}")
    assert torch.equal(weights(whole), weights(single))
    assert any(factor.any() for name, factor in load_file(single / "lora.safetensors").items() if "lora_B" in name)
    assert str(tmp_path.parent) not in (single / "report.html").read_text()


@pytest.mark.parametrize("preset", ONE_OF_EACH)
def test_text_encoders_and_a_vae_from_files_draw_the_same_image(tmp_path_factory, tmp_path, preset):
    folder, encoders = source(tmp_path_factory, preset), []
    for file in sorted(folder.glob("text_encoder*/*.safetensors"), reverse=True):
        # ComfyUI's language models are `model.layers`, whatever wraps them elsewhere.
        tensors = {
            re.sub(r"^(model\.)?(language_model\.)?(?=layers|norm|embed_t)", "model.", name): each
            for name, each in load_file(file).items()
        }
        encoders.append(tmp_path / f"{len(encoders)}.safetensors")
        save_file(tensors, encoders[-1])
    vae = shutil.copy(next(folder.glob("vae/*.safetensors")), tmp_path / "vae.safetensors")
    rest = without_weights(folder, tmp_path / "rest", "text_encoder*", "vae")
    own = loaded(tmp_path_factory, preset, source=str(rest), text_encoders=tuple(encoders), vae=vae)
    assert np.array_equal(*(drawn(policy, [PROMPT], 0, steps=1) for policy in (own, loaded(tmp_path_factory, preset))))


@pytest.mark.parametrize("scale", [None, "scale_weight", "weight_scale"])
def test_fp8_within_a_whole_checkpoint_is_read_at_its_scale(tmp_path_factory, models, tmp_path, scale):
    tensors, expected = load_file(models / "krea2.safetensors"), {}
    for name, weight in [(name, weight) for name, weight in tensors.items() if re.match(r"blocks.*weight", name)]:
        factor = weight.abs().max() / 448 if scale else 1
        tensors[name] = (weight / factor).to(torch.float8_e4m3fn)
        expected[name] = tensors[name].float() * factor
        tensors |= {name.replace("weight", scale): factor} if scale else {}
    tensors |= {"scaled_fp8": torch.zeros(2, dtype=torch.float8_e4m3fn)} if scale == "scale_weight" else {}
    whole = {f"model.diffusion_model.{name}": each for name, each in tensors.items()} | {"vae.a.weight": torch.ones(1)}
    save_file(whole, tmp_path / "fp8.safetensors")
    save_file(load_file(models / "krea2.safetensors") | expected, tmp_path / "rounded.safetensors")
    read = (transformer_of(tmp_path_factory, models, tmp_path / f"{name}.safetensors") for name in ("fp8", "rounded"))
    torch.testing.assert_close(*read, rtol=0, atol=0)


def marked(kind):
    return {"first.comfy_quant": torch.tensor(list(json.dumps({"format": kind}).encode()), dtype=torch.uint8)}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda tensors: tensors.update(marked("nvfp4")), "the nvfp4 format"),
        (lambda tensors: tensors.update(marked("mxfp8")), "the mxfp8 format"),
        (lambda tensors: tensors.update({"first.weight": torch.ones(1, dtype=torch.int8)}), "the I8 format"),
        (lambda tensors: tensors.update({"first.qweight": torch.ones(1)}), "the Nunchaku format"),
        (lambda tensors: tensors.update({"first.weight.absmax": torch.ones(1)}), "the bitsandbytes format"),
        (lambda tensors: tensors.update({"first.lora_A.weight": torch.ones(1)}), "is a LoRA"),
        (lambda tensors: tensors.pop("first.bias"), r"img_in.bias is \[128\] in its transformer and absent"),
        (lambda tensors: tensors.update({"blocks.1.attn.wq.weight": torch.ones(1)}), "absent in its transformer"),
    ],
)
def test_a_file_that_cannot_be_trained_is_refused_by_name(models, tmp_path, change, cause):
    change(tensors := load_file(models / "krea2.safetensors"))
    save_file(tensors, file := tmp_path / "model.safetensors")
    with pytest.raises(DiscoError, match=cause):
        check_model(parse(["krea2", "--model.source", str(file), "--model.pipeline", str(models / "krea2")]))


def test_other_faults_are_named_too(models, tmp_path):
    (tmp_path / "model.GGUF").write_bytes(b"GGUF")
    (tmp_path / "cut.safetensors").write_bytes((models / "krea2.safetensors").read_bytes()[:-9])
    faults = {
        f"krea2 --model.source {tmp_path}/model.GGUF": "a GGUF file",
        f"krea2 --model.source {tmp_path}/cut.safetensors": "cut short",
        f"krea2 --model.source {tmp_path}/absent.safetensors": "no file",
        f"krea2 --model.pipeline {models}/krea2": "single file",
        f"flux-dev --model.source {models}/krea2.safetensors --model.pipeline {models}/flux-dev": "does not fit",
        f"krea2 --model.source {models}/krea2 --model.text-encoders {models}/krea2.safetensors": "does not fit",
    }
    for options, cause in faults.items():
        with pytest.raises(DiscoError, match=cause):
            check_model(parse(options.split()))
