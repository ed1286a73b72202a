"""The memory budget: the plan that it gives, the count behind that, and each saving."""

import json
import shlex
import shutil
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.families import CPU, ONE_OF_EACH, drawn, loaded, source
from support.runs import finish, run, started
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from disco_core.errors import DiscoError
from training.config.parsing import parse
from training.config.schema import Config, LoraConfig
from training.evaluate.__main__ import main as evaluate
from training.memory.fit import SAVINGS, claim_budget, fit
from training.memory.tracing import trace
from training.policies import autoencoder, quantisation
from training.policies.adapter import Adapter
from training.prompts import Prompt
from training.session.model import check_model

pytestmark = pytest.mark.families

PROMPT = Prompt("Two people", 2)


def made_up_count(config):
    model = config.model
    saved = sum(size for name, size in zip(SAVINGS, (1, 2, 4, 8, 64), strict=True) if getattr(model, name))
    return {"all": 100 - saved - 16 * (config.sampling.micro_batch < 3)}


@pytest.mark.parametrize(
    ("budget", "savings", "micro_batch"),
    [
        (100, [], 3),
        (99, ["offload_text"], 3),
        (95, ["offload_text", "tiled_decoding"], 3),
        (92, ["gradient_checkpointing"], 3),
        (84, [], 2),
        (69, [*SAVINGS][:4], 2),
        (68, ["quantised"], 3),
        (0, [*SAVINGS], 2),
    ],
)
def test_a_saving_is_made_only_when_no_mix_of_cheaper_ones_will_do(budget, savings, micro_batch):
    config = fit(Config(), made_up_count, budget).config
    assert [name for name in SAVINGS if getattr(config.model, name)] == savings
    assert config.sampling.micro_batch == micro_batch


def test_a_saving_that_the_user_set_stays_as_it_is():
    config = parse(shlex.split("flux-dev --model.quantised False --model.tiled-decoding True"))
    assert fit(config, made_up_count, 100).config.model.tiled_decoding
    assert not fit(config, made_up_count, 0).config.model.quantised


def test_all_ranks_take_the_smallest_budget():
    ranks = SimpleNamespace(device=CPU, gather=lambda mine: [*mine, 24e9, 80e9])
    assert claim_budget(Config(memory_gb=40), ranks) == 24e9


class Peak(TorchDispatchMode):
    """The most bytes that the tensors made inside it held at once."""

    def __init__(self, transformer):
        super().__init__()
        self.held, self.most = {id(weight.untyped_storage()): 0 for weight in transformer.parameters()}, 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **options or {})
        for storage in (leaf.untyped_storage() for leaf in tree_leaves(result) if isinstance(leaf, torch.Tensor)):
            if id(storage) not in self.held:
                self.held[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.held.pop, id(storage))
        self.most = max(self.most, sum(self.held.values()))
        return result


@pytest.mark.parametrize("preset", ONE_OF_EACH)
def test_the_count_on_the_meta_device_covers_a_real_step(tmp_path_factory, preset):
    config = parse([preset, "--model.source", str(source(tmp_path_factory, preset)), "--model.text-tokens", "24"])
    skeleton, policy = check_model(config).policy, loaded(tmp_path_factory, preset, precision="bf16", text_tokens=24)
    _, adapter = (Adapter(each.transformer, each.lora_targets, LoraConfig(rank=2)) for each in (skeleton, policy))
    count = trace(skeleton, 320, PROMPT)
    latents, condition = policy.noise(320, [torch.Generator()]), policy.encode([PROMPT])

    def peak(learning):
        with Peak(policy.transformer) as found, torch.set_grad_enabled(learning):
            velocity = policy.velocity(latents, 0.5, condition)
            if learning:
                torch.autograd.grad(velocity.sum(), adapter.parameters, materialize_grads=True)
        return found.most

    shares = [peak(False) / count.drawing_bytes, peak(True) / count.learning_bytes(False)]
    policy.transformer.enable_gradient_checkpointing()
    shares.append(peak(True) / count.learning_bytes(True))
    print("measured over counted:", np.round(shares, 2))
    assert all(0.3 < share <= 1 for share in shares)


@pytest.mark.parametrize("preset", ONE_OF_EACH)
def test_text_encoders_off_the_card_change_no_picture(tmp_path_factory, preset):
    offloaded = loaded(tmp_path_factory, preset, offload_text=True, offload_latents=True)
    assert np.array_equal(
        *(drawn(policy, [PROMPT], 0, steps=1) for policy in (offloaded, loaded(tmp_path_factory, preset)))
    )


@pytest.mark.parametrize("preset", ONE_OF_EACH[1:])
def test_tiles_touch_only_large_pictures_and_only_a_little(tmp_path_factory, monkeypatch, preset):
    monkeypatch.setattr(autoencoder, "TILE", 128)
    policies = [loaded(tmp_path_factory, preset, tiled_decoding=tiled) for tiled in (True, False)]
    assert np.array_equal(*(drawn(policy, [PROMPT], 0, size=128, steps=1) for policy in policies))
    tiled, whole = (drawn(policy, [PROMPT], 0, size=192, steps=1).ravel() for policy in policies)
    assert 0.9 < np.corrcoef(tiled, whole)[0, 1] < 0.99999


@pytest.mark.parametrize("preset", ONE_OF_EACH)
def test_a_quantised_base_saves_what_was_counted_and_draws_nearly_the_same(tmp_path_factory, preset):
    full, small = (loaded(tmp_path_factory, preset, quantised=quantised) for quantised in (False, True))
    before, after = (sum(weight.nbytes for weight in each.transformer.parameters()) for each in (full, small))
    scales = sum(weight.absmax.nbytes for weight in small.transformer.parameters() if weight.dtype == torch.uint8)
    assert before - after - scales == quantisation.saved_bytes(full.transformer)
    assert np.corrcoef(*(drawn(policy, [PROMPT], 0, steps=1).ravel() for policy in (full, small)))[0, 1] > 0.9


def test_a_run_stays_on_the_base_that_it_began_on(finished, tmp_path, capsys):
    small = run(tmp_path / "small", "--memory-gb 0.006 --epochs 1")
    assert "a 4-bit base" in capsys.readouterr().out
    (small / "summary.json").unlink()
    with pytest.raises(DiscoError, match="began on a 4-bit base"):
        run(small, "--epochs 1 --model.quantised False")
    run(small, "--epochs 1 --memory-gb 80")
    assert "plan     a 4-bit base;" in capsys.readouterr().out

    (shutil.copytree(finished, tmp_path / "full") / "summary.json").unlink()
    with pytest.raises(DiscoError, match="will not fit"):
        run(tmp_path / "full", "--memory-gb 0.006")


def test_a_folder_of_pictures_stays_on_its_base_too(tmp_path):
    def generate(options=""):
        evaluate(shlex.split(f"generate --pictures 2 --steps 2 --output {tmp_path} {options}"))
        return (tmp_path / "1.png").read_bytes()

    first = generate("--memory-gb 0.002")
    assert json.loads((tmp_path / "generation.json").read_bytes())["settings"]["quantised"]
    (tmp_path / "1.png").unlink()
    assert generate() == first
    with pytest.raises(DiscoError, match="quantised: was True, now None"):
        generate("--quantised False")


def test_without_the_quantiser_the_remedy_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(quantisation, "find_spec", lambda name: None)
    with pytest.raises(DiscoError, match=r"pip install '\.\[quantise\]'"):
        run(tmp_path, "--model.quantised True --dry-run")


@pytest.mark.slow
def test_at_full_size_every_preset_is_counted_to_fit_24_gb():
    with started("benchmarks/gpu_memory.py") as process:
        rows = json.loads(finish(process).splitlines()[-1])["counted"]
    assert len({row["preset"] for row in rows}) == 5
    assert all(row["gb_within_24"] <= 24 for row in rows)
