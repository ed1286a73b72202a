import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file, save_file
from support.comfy import ComfyError, Graph, shared_host
from support.comfy_flux import (
    comfy_velocity,
    diffusers_velocity,
    flux_inputs,
    install_flux,
    install_lora,
    peft_adapter,
    tiny_flux,
    velocity_on,
)

from disco_core.lora import RELEASED_NAME, Factors, read_lora, save_lora
from disco_core.lora.released import RELEASED_MODULES

pytestmark = pytest.mark.comfy

QUERY = "transformer_blocks.0.attn.to_q"


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A tiny FLUX and an adapter on all its linear layers, installed as a PEFT folder and as a portable file."""
    host, folder, transformer = shared_host(), tmp_path_factory.mktemp("lora"), tiny_flux()
    inputs = flux_inputs(transformer.config)
    flux, base = install_flux(host, transformer.state_dict()), diffusers_velocity(transformer, inputs)
    wrapped = peft_adapter(transformer, folder / "peft", alpha_pattern={"to_v": 2}, rank_pattern={"to_k": 2})
    save_lora(read_lora(folder / "peft"), folder / "portable.safetensors")
    return SimpleNamespace(
        folder=folder,
        flux=flux,
        inputs=inputs,
        base=base,
        adapted=diffusers_velocity(wrapped, inputs),
        peft=install_lora(host, folder / "peft"),
        portable=install_lora(host, folder / "portable.safetensors"),
    )


def error(velocity, case):
    """How far this is from PEFT's velocity, where 0 is exact and 1 is as far as no LoRA at all."""
    return float((velocity - case.adapted).norm() / (case.base - case.adapted).norm())


def loading(case, lora, **settings):
    graph = Graph()
    model = graph.add("UNETLoader", unet_name=case.flux, weight_dtype="default")
    return graph, graph.add("DisCoLoraLoader", model=model.out(), lora_name=lora, **settings)


def report(host, case, lora, **settings):
    graph, loader = loading(case, lora, **settings)
    return host.values(graph, report=loader.out("report"))["report"][0]


def test_ours_stock_and_diffusers_all_give_pefts_velocity(host, case):
    in_diffusers = tiny_flux()
    in_diffusers.load_lora_adapter(case.folder, weight_name="portable.safetensors")
    velocities = {
        "ours, PEFT folder": comfy_velocity(host, case.flux, case.inputs, case.peft),
        "ours, portable": comfy_velocity(host, case.flux, case.inputs, case.portable),
        "stock, portable": comfy_velocity(host, case.flux, case.inputs, case.portable, "stock"),
        "diffusers, portable": diffusers_velocity(in_diffusers, case.inputs),
    }
    errors = {name: error(velocity, case) for name, velocity in velocities.items()}
    assert max(errors.values()) < 1e-3, errors


def test_the_stock_loader_ignores_a_peft_folder_and_reports_success(host, case):
    assert error(comfy_velocity(host, case.flux, case.inputs, case.peft, "stock"), case) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("weight_dtype", ["default", "fp8_e4m3fn"])
def test_strength_does_not_pile_up(host, case, weight_dtype):
    base = comfy_velocity(host, case.flux, case.inputs, weight_dtype=weight_dtype)
    # The run at 0.5 makes the loader run again, where ComfyUI would otherwise reuse its output.
    first, half, second, off = (
        comfy_velocity(host, case.flux, case.inputs, case.peft, strength=strength, weight_dtype=weight_dtype)
        for strength in (1, 0.5, 1, 0)
    )
    assert torch.equal(first, second)
    assert torch.equal(off, base)
    assert error(first, case) < error(half, case) < error(off, case)


@pytest.mark.parametrize("weight_dtype", ["fp8_e4m3fn", "fp8_e5m2"])
def test_fp8_models_are_patched_as_by_the_stock_loader(host, case, weight_dtype):
    ours = comfy_velocity(host, case.flux, case.inputs, case.peft, weight_dtype=weight_dtype)
    stock = comfy_velocity(host, case.flux, case.inputs, case.portable, "stock", weight_dtype=weight_dtype)
    assert torch.equal(ours, stock)
    assert 1e-3 < error(ours, case) < 0.3


def test_packed_gguf_weights_are_not_taken_for_a_misfit(host, case):
    graph = Graph()
    model = graph.add("StandInGgufLoader", unet_name=case.flux)
    loader = graph.add("DisCoLoraLoader", model=model.out(), lora_name=case.peft)
    assert error(velocity_on(host, graph, loader.out(), case.inputs), case) < 1e-3


def test_nunchaku_models_are_refused_with_the_remedy(host, case):
    graph = Graph()
    model = graph.add("StandInNunchakuLoader", unet_name=case.flux)
    loader = graph.add("DisCoLoraLoader", model=model.out(), lora_name=case.peft)
    with pytest.raises(ComfyError, match=r"training\.export.*Nunchaku's own LoRA loader"):
        host.values(graph, report=loader.out("report"))


def test_the_report_counts_the_modules(host, case):
    linear_layers = sum(isinstance(layer, torch.nn.Linear) for layer in tiny_flux().modules())
    assert report(host, case, case.peft).startswith(f"Patched {linear_layers} modules")


@pytest.mark.parametrize(
    ("misfit", "width", "message"),
    [
        ("transformer_blocks.0.img_mlp.net.2", 128, "1 of the LoRA's 2 modules.*absent.*Qwen-Image"),
        ("single_transformer_blocks.37.attn.to_q", 128, "1 of the LoRA's 2 modules.*absent.*FLUX.1"),
        ("single_transformer_blocks.0.attn.to_k", 3072, r"\(3072, 3072\) in the LoRA and \(128, 128\) in the model"),
        ("transformer_blocks.0.attn.norm_q", 128, "absent"),
    ],
)
def test_one_module_that_does_not_fit_refuses_the_file(host, case, tmp_path, misfit, width, message):
    lora = {name: Factors(torch.ones(1, n), torch.ones(n, 1)) for name, n in [(QUERY, 128), (misfit, width)]}
    save_lora(lora, tmp_path / "other.safetensors")
    with pytest.raises(ComfyError, match=message):
        report(host, case, install_lora(host, tmp_path / "other.safetensors"))


def test_a_bare_peft_file_needs_its_alpha(host, case, tmp_path):
    wrapped = peft_adapter(tiny_flux(), tmp_path)
    bare = install_lora(host, tmp_path / "adapter_model.safetensors")
    with pytest.raises(ComfyError, match="set alpha"):
        report(host, case, bare)
    graph, loader = loading(case, bare, alpha=8)
    velocity = velocity_on(host, graph, loader.out(), case.inputs)
    torch.testing.assert_close(velocity, diffusers_velocity(wrapped, case.inputs), atol=1e-3, rtol=0)


def test_a_bare_file_shaped_like_the_released_adapter_patches_342_modules_with_a_notice(host, tmp_path):
    deep = tiny_flux(num_layers=19, num_single_layers=38)
    tensors = {}
    for module in RELEASED_MODULES:
        rows, columns = deep.get_submodule(module).weight.shape
        tensors[f"base_model.model.{module}.lora_A.weight"] = torch.ones(64, columns)
        tensors[f"base_model.model.{module}.lora_B.weight"] = torch.zeros(rows, 64)
    save_file(tensors, bare := tmp_path / "disco.safetensors")
    said = report(host, SimpleNamespace(flux=install_flux(host, deep.state_dict())), install_lora(host, bare))
    assert said.startswith("Patched 342 modules") and "alpha 128 is assumed" in said


def test_a_file_changed_under_the_same_name_is_read_again(host, case):
    name = install_lora(host, case.folder / "peft")
    before = comfy_velocity(host, case.flux, case.inputs, name)
    config = (host.base / "models" / "loras" / name).with_name("adapter_config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"lora_alpha": 1}))
    assert error(before, case) < 1e-3 < 0.5 < error(comfy_velocity(host, case.flux, case.inputs, name), case)


def test_the_released_adapter_belongs_in_the_loras_folder(host, case):
    folder = host.base / "models" / "loras" / RELEASED_NAME
    with pytest.raises(ComfyError, match="Could not fetch") as offline:
        report(host, case, RELEASED_NAME)
    assert str(folder) in str(offline.value)
    shutil.copytree(case.folder / "peft", folder, dirs_exist_ok=True)
    assert error(comfy_velocity(host, case.flux, case.inputs, RELEASED_NAME), case) < 1e-3
    shutil.rmtree(folder)


def test_a_wired_name_cannot_leave_the_loras_folder(host, case):
    outside = shutil.copy(case.folder / "portable.safetensors", host.base)
    assert load_file(outside)
    for name in (str(outside), str(Path("..", "..", "portable.safetensors"))):
        graph, loader = loading(case, None)
        graph[loader.id]["inputs"]["lora_name"] = host.send(graph, name)
        with pytest.raises(ComfyError, match="not in ComfyUI's loras folders"):
            host.values(graph, report=loader.out("report"))
