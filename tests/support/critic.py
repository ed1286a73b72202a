"""A tiny random Qwen2-VL in the hub's layout, and a saved critic on it."""

import torch
from safetensors.torch import save_file

from disco_core.aspects import ASPECTS
from disco_core.critic.folder import OWN_BASE, WEIGHTS, Card
from disco_core.files import write_json
from disco_core.fingerprints import model_id

from .quality import CHAT_TEMPLATE, hpsv3_shapes, qwen_config, seeded_weights, write_qwen_tokenizer


def tiny_vlm(folder):
    config = qwen_config()
    write_json(folder / "chat_template.json", {"chat_template": CHAT_TEMPLATE})
    write_json(
        folder / "preprocessor_config.json",
        {"image_processor_type": "Qwen2VLImageProcessor", "processor_class": "Qwen2VLProcessor"},
    )
    config["vocab_size"] = write_qwen_tokenizer(folder)
    config |= {"vision_start_token_id": config["image_token_id"] - 2, "video_token_id": config["vocab_size"]}
    write_json(folder / "config.json", config)
    shapes = {key: shape for key, shape in hpsv3_shapes(config, config["vocab_size"]).items() if "rm_head" not in key}
    save_file(seeded_weights(shapes), folder / "model.safetensors", {"format": "pt"})
    return folder


def tiny_critic(folder, aspects=ASPECTS, precision="float32"):
    """A folder that `load_critic` loads offline, wherever it is moved. The same arguments give the same scores."""
    from disco_core.critic.network import Critic

    base = tiny_vlm(folder / OWN_BASE)
    questions = {aspect: f"How is its {aspect}?" for aspect in aspects}
    card = Card("tiny/qwen2-vl", model_id("tiny/qwen2-vl", base), precision, 2, 56, 6, questions)
    with torch.random.fork_rng([]):
        shapes = {key: tuple(tensor.shape) for key, tensor in Critic(card, base).adapter.state_dict().items()}
    save_file({key: 0.5 * tensor for key, tensor in seeded_weights(shapes).items()}, folder / WEIGHTS)
    card.write(folder)
    return folder
