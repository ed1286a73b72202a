"""Which layers a run trains."""

import pytest
import torch
from support.runs import run

from disco_core.errors import DiscoError
from disco_core.lora import Factors, read_lora, save_lora


def test_a_run_trains_the_named_layers_and_whatever_else_its_starting_lora_has(tmp_path):
    outside = Factors(torch.full((2, 128), 0.01), torch.full((128, 2), 0.01))
    save_lora({"time_text_embed.timestep_embedder.linear_2": outside}, start := tmp_path / "start.safetensors")
    options = f"--epochs 1 --lora.start-from {start} --lora.targets single_*.to_q add_v_proj"
    lora = read_lora(run(tmp_path / "run", options))
    assert lora.keys() == {
        "time_text_embed.timestep_embedder.linear_2",
        "single_transformer_blocks.0.attn.to_q",
        "single_transformer_blocks.1.attn.to_q",
        "transformer_blocks.0.attn.add_v_proj",
    }
    down, up = lora["time_text_embed.timestep_embedder.linear_2"]
    assert 0 < (down[:2] - outside.down).abs().max() < 0.006 and up[:, :2].mean() == pytest.approx(0.01, abs=2e-3)


@pytest.mark.parametrize("target", ["q", "attn.norm_q"])
def test_a_target_that_names_no_linear_layer_is_refused_with_those_there_are(tmp_path, target):
    with pytest.raises(DiscoError, match=rf"{target} names no linear layer.* transformer_blocks\.\*\.attn\.to_q,"):
        run(tmp_path, f"--dry-run --lora.targets to_v {target}")
