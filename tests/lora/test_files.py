import json
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support.assets import INPUTS
from support.comfy_flux import peft_adapter, tiny_flux

from disco_core.errors import DiscoError
from disco_core.lora import Factors, likely_family, read_lora, read_lora_with_note, save_lora
from disco_core.lora.released import RELEASED_MODULES

DOWN, UP = torch.arange(6.0).reshape(2, 3), torch.arange(8.0).reshape(4, 2)


def two_blocks():
    def block():
        return torch.nn.ModuleDict({name: torch.nn.Linear(5, 6) for name in ("to_q", "add_to_q", "to_k")})

    return torch.nn.ModuleDict({"blocks": torch.nn.ModuleList([block(), block()])})


def pair(module="transformer.a", down=DOWN, up=UP):
    return {f"{module}.lora_A.weight": down.clone(), f"{module}.lora_B.weight": up.clone()}


def written(folder, tensors, header=None):
    save_file(tensors, folder / "lora.safetensors", header)
    return folder / "lora.safetensors"


def assert_changes_as_peft_merges(lora, wrapped):
    before = {
        name.removeprefix("base_model.model.").removesuffix(".base_layer.weight"): weight.clone()
        for name, weight in wrapped.state_dict().items()
        if name.endswith(".base_layer.weight")
    }
    merged = wrapped.merge_and_unload().state_dict()
    assert lora.keys() == before.keys()
    for module, (down, up) in lora.items():
        torch.testing.assert_close(before[module] + up @ down, merged[f"{module}.weight"])


patterns = st.dictionaries(
    st.sampled_from(["to_q", "1.to_q", r"^blocks\.0\..*", "to_k|add_to_q", "o_k"]), st.integers(1, 9), max_size=3
)


@pytest.mark.filterwarnings("ignore:The following .*_pattern keys did not match")
@settings(max_examples=30)
@given(st.integers(1, 8), st.integers(1, 64), st.booleans(), patterns, patterns)
def test_any_peft_scaling_gives_pefts_merge(tmp_path_factory, rank, alpha, rslora, ranks, alphas):
    folder = tmp_path_factory.mktemp("peft")
    # PEFT saves patterns sorted, and the first match wins, so only a sorted config survives its own round trip.
    scaling = {"rank_pattern": dict(sorted(ranks.items())), "alpha_pattern": dict(sorted(alphas.items()))}
    wrapped = peft_adapter(two_blocks(), folder, r=rank, lora_alpha=alpha, use_rslora=rslora, **scaling)
    assert_changes_as_peft_merges(read_lora(folder), wrapped)


@pytest.mark.parametrize("prefix", ["", "transformer."])
def test_diffusers_header_gives_pefts_merge(tmp_path, prefix):
    wrapped = peft_adapter(two_blocks(), tmp_path, use_rslora=True, alpha_pattern={"to_k": 3})
    config = json.loads((tmp_path / "adapter_config.json").read_text())
    tensors = load_file(tmp_path / "adapter_model.safetensors")
    file = written(
        tmp_path,
        {name.replace("base_model.model.", prefix): tensor for name, tensor in tensors.items()},
        {"lora_adapter_metadata": json.dumps({prefix + key: value for key, value in config.items()})},
    )
    assert_changes_as_peft_merges(read_lora(file), wrapped)


@pytest.mark.parametrize(("extra", "scale"), [({}, 1), ({"transformer.a.alpha": torch.tensor(5)}, 2.5)])
def test_the_transformer_layout_scales_by_its_alpha_or_not_at_all(tmp_path, extra, scale):
    down, up = read_lora(written(tmp_path, pair(down=DOWN.bfloat16()) | extra))["a"]
    assert torch.equal(up @ down, scale * UP @ DOWN)


def test_a_portable_file_round_trips_with_its_header(tmp_path):
    shared = Factors(UP.T, UP)
    save_lora({"a": shared, "b.0": shared}, file := tmp_path / "new" / "lora.safetensors", {"recipe": "fast"})
    torch.testing.assert_close(read_lora(file), {"a": shared, "b.0": shared}, atol=0, rtol=0)
    with safe_open(file, "pt") as opened:
        assert opened.metadata() == {"recipe": "fast", "format": "pt", "disco_lora_version": "1"}
        assert set(opened.keys()) == {*pair("transformer.a"), *pair("transformer.b.0")}


def test_a_saved_file_is_as_readable_as_any_other(tmp_path):
    save_lora({"a": Factors(DOWN, UP)}, file := tmp_path / "lora.safetensors")
    (plain := tmp_path / "plain").touch()
    assert file.stat().st_mode == plain.stat().st_mode


def test_saving_diverged_weights_keeps_the_old_file(tmp_path):
    save_lora({"a": Factors(DOWN, UP)}, file := tmp_path / "lora.safetensors")
    with pytest.raises(DiscoError, match="NaN"):
        save_lora({"a": Factors(DOWN, UP * math.nan)}, file)
    assert torch.equal(read_lora(file)["a"].up, UP)
    assert list(tmp_path.iterdir()) == [file]


def test_a_missing_config_is_never_scale_one(tmp_path):
    wrapped = peft_adapter(two_blocks(), tmp_path)
    renamed = (tmp_path / "adapter_model.safetensors").rename(tmp_path / "other.safetensors")
    with pytest.raises(DiscoError, match="set alpha"):
        read_lora(renamed)
    assert_changes_as_peft_merges(read_lora(renamed, alpha=8), wrapped)


def test_only_the_released_shape_gets_alpha_128_with_a_notice(tmp_path, caplog):
    def bare(modules, rank):
        factors = [pair(f"base_model.model.{name}", torch.ones(rank, 1), torch.ones(1, rank)) for name in modules]
        return written(tmp_path, {name: tensor for both in factors for name, tensor in both.items()})

    lora, note = read_lora_with_note(bare(RELEASED_MODULES, 64))
    assert len(lora) == 342
    assert all((up == 2).all() for _, up in lora.values())
    assert "alpha 128" in note and note in caplog.text
    for modules, rank in [(RELEASED_MODULES, 32), (sorted(RELEASED_MODULES)[1:], 64)]:
        with pytest.raises(DiscoError, match="set alpha"):
            read_lora(bare(modules, rank))


def test_the_released_modules_are_what_the_authors_targets_select(tmp_path):
    targets = [f"attn.{name}" for name in ("to_q", "to_k", "to_v", "to_out.0", "to_add_out")]
    targets += [f"attn.add_{name}_proj" for name in "qkv"]
    targets += [f"{stream}.net.{name}" for stream in ("ff", "ff_context") for name in ("0.proj", "2")]
    flux = tiny_flux(num_layers=19, num_single_layers=38, attention_head_dim=2, joint_attention_dim=2)
    peft_adapter(flux, tmp_path, target_modules=targets)
    assert read_lora(tmp_path).keys() == RELEASED_MODULES


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({}, "no tensors"),
        (pair() | {"transformer.a.lora_B.bias": UP}, r"1 of its 3 tensors, such as transformer\.a\.lora_B\.bias"),
        (pair() | pair("text_encoder.a"), "2 of its 4 tensors"),
        (pair("lora_unet_double_blocks_0_img_attn_qkv"), "FLUX.1.*ComfyUI's own"),
        (pair("diffusion_model.layers.0.attention.qkv"), "Z-Image.*ComfyUI's own"),
        (pair("diffusion_model.blocks.0.attn.wq"), "Krea 2.*ComfyUI's own"),
        ({"double_blocks.0.processor.qkv_lora1.down.weight": DOWN}, "XLabs' nodes"),
        ({"a.weight": DOWN}, r"unknown to this pack\.$"),
        (pair() | pair("base_model.model.a"), "stored twice"),
        ({"transformer.a.lora_A.weight": DOWN}, "lacks one"),
        (pair() | {"transformer.b.alpha": torch.tensor(1)}, "lacks one"),
        (pair() | {"transformer.a.alpha": UP}, "not one number"),
        (pair() | {"transformer.a.alpha": torch.tensor(math.nan)}, "NaN"),
        (pair(up=UP + math.inf), "infinite"),
        (pair(up=DOWN), "not a linear LoRA"),
        (pair(down=DOWN[..., None, None]), "not a linear LoRA"),
    ],
)
def test_every_tensor_is_used_or_the_file_is_refused(tmp_path, tensors, message):
    with pytest.raises(DiscoError, match=message):
        read_lora(written(tmp_path, tensors))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"use_dora": True}, "DoRA"),
        ({"init_lora_weights": "pissa"}, "init_lora_weights=pissa"),
        ({"modules_to_save": ["to_k"], "target_modules": ["to_q"]}, "not LoRA factors"),
    ],
)
def test_peft_variants_are_refused(tmp_path, setting, message):
    peft_adapter(two_blocks(), tmp_path, **setting)
    with pytest.raises(DiscoError, match=message):
        read_lora(tmp_path)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('{"r": 3, "lora_alpha": 4}', "another adapter's config"),
        ('{"r": 2}', "lora_alpha"),
        ('{"r": 2, "lora_alpha": "4"}', "cannot be read"),
        ('{"r": 2, "lora_alpha": 4, "alpha_pattern": {"(": 1}}', "cannot be read"),
        ('{"r": 2, "lora_alpha": 4, "peft_type": "ADALORA"}', "peft_type=ADALORA"),
        ("[]", "cannot be read"),
        ("<html>", "cannot be read"),
    ],
)
def test_a_bad_config_is_refused(tmp_path, config, message):
    save_file(pair("base_model.model.a"), tmp_path / "adapter_model.safetensors")
    (tmp_path / "adapter_config.json").write_text(config)
    with pytest.raises(DiscoError, match=message):
        read_lora(tmp_path)


@given(st.floats(0, 1, exclude_max=True))
def test_a_file_cut_anywhere_is_refused(tmp_path_factory, share):
    file = written(tmp_path_factory.mktemp("cut"), pair())
    whole = file.read_bytes()
    file.write_bytes(whole[: min(int(share * len(whole)), len(whole) - 1)])
    with pytest.raises(DiscoError, match="cut short"):
        read_lora(file)


@pytest.mark.parametrize(
    ("header", "alpha", "message"),
    [
        ({"disco_lora_version": "2"}, None, "version 2"),
        ({"disco_lora_version": "1"}, 4, "leave alpha unset"),
        (None, -1, "positive"),
        (None, math.nan, "positive"),
    ],
)
def test_a_newer_format_or_a_wrong_alpha_is_refused(tmp_path, header, alpha, message):
    with pytest.raises(DiscoError, match=message):
        read_lora(written(tmp_path, pair(), header), alpha)


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("lora_unet_input_blocks_4_1_transformer_blocks_1_attn1_to_q", "Stable Diffusion XL"),
        ("unet.down_blocks.0.attentions.0.transformer_blocks.0.attn1.to_q", "Stable Diffusion 1 or XL"),
        ("single_transformer_blocks.0.attn.to_qkv_mlp_proj", "FLUX.2"),
        ("single_transformer_blocks.0.attn.to_q", "FLUX.1"),
        ("single_transformer_blocks.0.attn.to_out", "FLUX.2"),
        ("diffusion_model.double_blocks.0.img_attn.qkv", "FLUX.1 or FLUX.2"),
        ("lora_unet_single_blocks_0_modulation_lin", "FLUX.1"),
        ("layers.3.attention.to_q", "Z-Image or Lumina"),
        ("diffusion_model.blocks.0.cross_attn.k", "Wan"),
        ("model.layers.0.self_attn.q_proj", "a language model"),
        ("a", "a model unknown to this pack"),
    ],
)
def test_names_suggest_the_base_model(name, family):
    assert likely_family([name]) == family


@pytest.mark.parametrize(
    ("name", "down", "up"),
    [
        ("diffusion_model.layers.3.attention.to_out.0", "lora_A", "lora_B"),
        ("layers.3.attention.to_out.0", "lora_A.default", "lora_B.default"),
        ("transformer.layers.3.attention.to_out.0", "lora.down", "lora.up"),
        ("lora_unet_layers_3_attention_to_out_0", "lora_down", "lora_up"),
    ],
    ids=["ai-toolkit", "DiffSynth", "older diffusers", "musubi-tuner"],
)
def test_other_trainers_spellings_are_read_at_their_scale(tmp_path, name, down, up):
    tensors = {f"{name}.{down}.weight": DOWN, f"{name}.{up}.weight": UP}
    for more, scale in [({}, 1), ({f"{name}.alpha": torch.tensor(1.0)}, 0.5)]:
        lora = read_lora(written(tmp_path, tensors | more))
        torch.testing.assert_close(lora, {"layers.3.attention.to_out.0": Factors(DOWN, scale * UP)})


def test_a_raw_peft_state_dict_is_read_once_it_has_its_alpha(tmp_path):
    file = written(
        tmp_path, {f"base_model.model.a.lora_{side}.default.weight": each for side, each in [("A", DOWN), ("B", UP)]}
    )
    with pytest.raises(DiscoError, match="set alpha"):
        read_lora(file)
    torch.testing.assert_close(read_lora(file, alpha=4), {"a": Factors(DOWN, 2 * UP)})


@pytest.mark.parametrize("lost", [1100, 2 * 2048 + 700, 5 * 2048 - 4])
def test_a_file_that_ends_in_zeros_is_refused_and_an_untrained_one_is_not(tmp_path, lost):
    file, ones = tmp_path / "lora.safetensors", torch.ones(4, 128)
    save_lora({name: Factors(ones, 0 * ones.T) for name in "abc"}, file)
    assert len(read_lora(file)) == 3
    save_lora({name: Factors(ones, ones.T) for name in "abc"}, file)
    file.write_bytes(file.read_bytes()[:-lost] + bytes(lost))
    with pytest.raises(DiscoError, match="ends in zeros"):
        read_lora(file)


@pytest.mark.skipif(not INPUTS.is_dir(), reason="needs the example inputs")
def test_the_example_loras():
    plain = read_lora(INPUTS / "loras" / "zimage-every-block-linear.safetensors")
    for name in ("default-adapter-name", "diffusion_model-prefix"):
        assert read_lora(INPUTS / "loras" / f"zimage-{name}.safetensors").keys() == plain.keys()
    with pytest.raises(DiscoError, match="ends in zeros"):
        read_lora(INPUTS / "loras" / "zero-tail.safetensors")
