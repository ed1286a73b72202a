import pytest
import torch
from support.comfy import shared_host
from support.comfy_flux import comfy_velocity, diffusers_velocity, flux_inputs, install_flux, install_lora
from support.runs import parts_of

from training.mini import cartoon
from training.output.checkpoint import load_checkpoint

pytestmark = pytest.mark.comfy


def test_the_trainers_lora_gives_the_trainers_velocity_in_every_loader(finished):
    trainer = parts_of().trainer
    plain = cartoon.GROUPS.load(trainer.config.model, torch.device("cpu")).transformer
    inputs, host = flux_inputs(plain.config), shared_host()
    base, flux = diffusers_velocity(plain, inputs), install_flux(host, plain.state_dict())
    condition = {name: inputs[name] for name in ("encoder_hidden_states", "pooled_projections")}
    with (
        trainer.learner.using(load_checkpoint(finished / "checkpoints" / "epoch-00003").tensors["average"]),
        torch.no_grad(),
    ):
        trained = trainer.source.sampler.policy.velocity(
            inputs["hidden_states"].unflatten(1, (3, 3)), inputs["timestep"], condition
        )

    lora = install_lora(host, finished / "lora.safetensors")
    plain.load_lora_adapter(finished, weight_name="lora.safetensors")
    velocities = {loader: comfy_velocity(host, flux, inputs, lora, loader) for loader in ("ours", "stock")}
    velocities["diffusers"] = diffusers_velocity(plain, inputs)
    effect = (trained.flatten(1, 2) - base).norm()
    errors = {name: float((velocity - trained.flatten(1, 2)).norm() / effect) for name, velocity in velocities.items()}
    print("error, as a share of the LoRA's effect:", errors)
    assert max(errors.values()) < 1e-2
