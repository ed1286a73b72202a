"""One weight change in PEFT, diffusers and the real ComfyUI, for each family.

diffusers' own checkpoint converters translate ComfyUI's weights, so ComfyUI's key map is never checked against itself.
"""

import copy
from itertools import permutations

import pytest
import torch
from diffusers import (
    Flux2Transformer2DModel,
    FluxTransformer2DModel,
    Krea2Transformer2DModel,
    QwenImage21Transformer2DModel,
    ZImageTransformer2DModel,
    loaders,
)
from diffusers.loaders import single_file_utils as converters
from support.comfy import shared_host
from support.comfy_flux import comfy_output, install_flux, install_lora, peft_adapter
from support.comfy_loras import TINY_KREA2, in_comfyui
from support.pipelines import tiny_krea2

from disco_core.lora import Factors, likely_model, read_lora, save_lora
from training.config.schema import LoraConfig
from training.export import Export, export
from training.policies.adapter import Adapter
from training.policies.flux2_klein import KleinPolicy
from training.policies.krea2 import Krea2Policy
from training.policies.z_image import ZImagePolicy

pytestmark = [pytest.mark.comfy, pytest.mark.families]

KLEIN = "FLUX.2 klein 4B"


def flux2(heads, text_width, double, single, guided=False):
    blocks = {"num_layers": double, "num_single_layers": single}
    return Flux2Transformer2DModel(
        num_attention_heads=heads, joint_attention_dim=text_width, guidance_embeds=guided, **blocks
    )


def tiny_z_image():
    model = ZImageTransformer2DModel(dim=384, n_heads=3, n_kv_heads=3, n_layers=1, cap_feat_dim=24)
    model.t_embedder = type(model.t_embedder)(256, mid_size=384)  # ComfyUI narrows this one with the model
    return model


FULL_SIZE = {
    "FLUX.1": lambda: FluxTransformer2DModel(guidance_embeds=True),
    KLEIN: lambda: flux2(24, 7680, 5, 20),
    "FLUX.2 klein 9B": lambda: flux2(32, 12288, 8, 24),
    "FLUX.2 dev": Flux2Transformer2DModel,
    "Z-Image": ZImageTransformer2DModel,
    "Krea 2": Krea2Transformer2DModel,
}
# The model in diffusers, the same in ComfyUI's words, and diffusers' converter and LoRA loader.
TINY = {
    KLEIN: (
        lambda: flux2(1, 24, 2, 2),
        {"hidden_size": 128, "num_heads": 1, "context_in_dim": 24, "depth": 2, "depth_single_blocks": 2},
        converters.convert_flux2_transformer_checkpoint_to_diffusers,
        loaders.Flux2LoraLoaderMixin,
    ),
    "Z-Image": (
        tiny_z_image,
        {"dim": 384, "n_heads": 3, "n_kv_heads": 3, "n_layers": 1, "cap_feat_dim": 24},
        converters.convert_z_image_transformer_checkpoint_to_diffusers,
        loaders.ZImageLoraLoaderMixin,
    ),
    "Krea 2": (
        tiny_krea2,
        TINY_KREA2,
        converters.convert_krea2_transformer_checkpoint_to_diffusers,
        loaders.Krea2LoraLoaderMixin,
    ),
}
FEW_BLOCKS = {f"single_transformer_blocks.{block}.attn.to_{part}": (3072, 3072) for block in (7, 12) for part in "qkv"}


def ones(shapes):
    return {name: Factors(torch.ones(1, columns), torch.ones(rows, 1)) for name, (rows, columns) in shapes.items()}


def linear_shapes(model):
    return {name: layer.weight.shape for name, layer in model.named_modules() if isinstance(layer, torch.nn.Linear)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """For each model, LoRAs on every linear layer, and so on whatever a policy targets."""
    folder = tmp_path_factory.mktemp("families")
    for name, build in FULL_SIZE.items():
        with torch.device("meta"):
            shapes = linear_shapes(build())
        save_lora(ones(shapes), folder / f"{name}.safetensors")
    save_lora(ones(FEW_BLOCKS), folder / "few.safetensors")
    for name, (build, *_) in TINY.items():
        peft_adapter(build(), folder / name, rank_pattern={"to_k": 2}, alpha_pattern={"to_v": 3})
        export(Export(str(folder / name), folder / f"tiny {name}.safetensors"))
    return folder


@pytest.fixture(scope="module")
def comfy(folder):
    jobs = {"few blocks": (KLEIN, None, "ours", "few.safetensors")}
    for name, (_, shrunk, *_) in TINY.items():
        jobs[name, "base"] = name, shrunk, None, None
        jobs[name, "stock, exported"] = name, shrunk, "stock", f"tiny {name}.safetensors"
        jobs[name, "ours, exported"] = name, shrunk, "ours", f"tiny {name}.safetensors"
        jobs[name, "ours, PEFT folder"] = name, shrunk, "ours", f"{name}/adapter_model.safetensors"
    for name in FULL_SIZE:
        jobs |= {(name, loader): (name, None, loader, f"{name}.safetensors") for loader in ("stock", "ours")}
    jobs |= {(made, met): (met, None, "ours", f"{made}.safetensors") for made, met in permutations(FULL_SIZE, 2)}
    return in_comfyui(folder, jobs)


def in_diffusers(name, weights):
    build, _, convert, _ = TINY[name]
    (model := build().eval()).load_state_dict(convert(dict(weights)))
    return model


def merged_by_peft(model, adapter):
    from peft import PeftModel

    return PeftModel.from_pretrained(copy.deepcopy(model), adapter).merge_and_unload()


@pytest.mark.parametrize("name", TINY)
def test_every_loader_changes_the_weights_as_peft_does(folder, comfy, name):
    base = in_diffusers(name, comfy[name, "base"])
    expected = merged_by_peft(base, folder / name).state_dict()
    loaded = {
        way: in_diffusers(name, comfy[name, way]) for way in ("stock, exported", "ours, exported", "ours, PEFT folder")
    }
    loader, loaded["diffusers"] = TINY[name][3], copy.deepcopy(base)
    tensors = loader.lora_state_dict(folder, weight_name=f"tiny {name}.safetensors")
    loader.load_lora_into_transformer(tensors, loaded["diffusers"])
    loaded["diffusers"].fuse_lora()
    loaded["diffusers"].unload_lora()
    for way, model in loaded.items():
        errors = {}
        for layer in linear_shapes(base):
            before, after = base.get_submodule(layer).weight.data, model.get_submodule(layer).weight.data
            wanted = expected[f"{layer}.weight"]
            errors[layer] = float((after - wanted).norm() / (before - wanted).norm())
        assert not {layer: error for layer, error in errors.items() if not error < 1e-5}, way


def test_diffusers_changes_qwen_images_weights_as_peft_does(tmp_path):
    """The tests' ComfyUI is older than this model."""
    base = QwenImage21Transformer2DModel(num_layers=1, num_attention_heads=1, context_in_dim=16)
    peft_adapter(copy.deepcopy(base), tmp_path / "peft", alpha_pattern={"to_v": 3})
    assert "made for Qwen Image 2.1" in export(Export(str(tmp_path / "peft"), tmp_path / "lora.safetensors"))
    expected, loader = merged_by_peft(base, tmp_path / "peft").state_dict(), loaders.QwenImageLoraLoaderMixin
    loader.load_lora_into_transformer(loader.lora_state_dict(tmp_path, weight_name="lora.safetensors"), base)
    base.fuse_lora()
    base.unload_lora()
    torch.testing.assert_close(base.state_dict(), expected)


@pytest.mark.parametrize("loader", ["stock", "ours"])
@pytest.mark.parametrize("name", FULL_SIZE)
def test_every_full_size_layer_has_a_place_of_its_shape(folder, comfy, name, loader):
    shapes = comfy[name, loader]
    assert len(shapes) == len(read_lora(folder / f"{name}.safetensors")), shapes
    assert all(patch == place for patch, place in shapes)


@pytest.mark.parametrize(("name", "policy"), [(KLEIN, KleinPolicy), ("Z-Image", ZImagePolicy), ("Krea 2", Krea2Policy)])
def test_the_trainers_targets_are_among_those_layers_and_tell_the_model(folder, name, policy):
    with torch.device("meta"):
        layers = Adapter(FULL_SIZE[name](), policy.lora_targets, LoraConfig()).layers
    lora = ones({layer: (each.out_features, each.in_features) for layer, each in layers.items()})
    assert lora.keys() <= read_lora(folder / f"{name}.safetensors").keys()
    assert likely_model(lora) == name


@pytest.mark.parametrize(("made", "met"), list(permutations(FULL_SIZE, 2)))
def test_a_lora_on_the_wrong_model_names_both(comfy, made, met):
    assert comfy[made, met].endswith(f"The LoRA looks made for {made}, and this model is {met}.")


def test_a_flux1_lora_whose_shapes_fit_klein_is_still_refused(comfy):
    assert comfy["few blocks"] == f"The LoRA looks made for FLUX.1, and this model is {KLEIN}."


@pytest.mark.parametrize("loader", ["stock", "ours"])
def test_klein_in_the_server_gives_pefts_velocity(folder, comfy, loader):
    host, base = shared_host(), in_diffusers(KLEIN, comfy[KLEIN, "base"])
    generator = torch.Generator().manual_seed(0)
    latents, text = torch.randn(1, 128, 3, 3, generator=generator), torch.randn(1, 5, 24, generator=generator)
    time, zero, three = torch.tensor([0.7]), torch.zeros(1), torch.arange(3.0)
    ids = torch.cartesian_prod(zero, three, three, zero), torch.cartesian_prod(zero, zero, zero, torch.arange(5.0))
    with torch.no_grad():
        before, wanted = (
            model(latents.flatten(2).mT, text, time, *ids).sample
            for model in (base, merged_by_peft(base, folder / KLEIN))
        )
    files = install_flux(host, comfy[KLEIN, "base"]), install_lora(host, folder / f"tiny {KLEIN}.safetensors")
    velocity = comfy_output(host, {"x": latents, "timestep": time, "context": text}, *files, loader)
    assert (velocity.flatten(2).mT - wanted).norm() < 1e-3 * (before - wanted).norm()
