"""Tiny random pipelines of the real classes, in the hub's folder layout."""

import string

import torch

from .quality import CLIP_MERGES, clip_config, write_clip_tokenizer, write_qwen_tokenizer

TINY_VAE = {
    "down_block_types": ["DownEncoderBlock2D"] * 4,
    "up_block_types": ["UpDecoderBlock2D"] * 4,
    "block_out_channels": [8] * 4,
    "norm_num_groups": 2,
}
FLUX_LATENTS = {
    "latent_channels": 16,
    "scaling_factor": 0.3611,
    "shift_factor": 0.1159,
    "use_quant_conv": False,
    "use_post_quant_conv": False,
}
CHAT_TEMPLATE = "<|im_start|>{{ messages[0].content }}<|im_end|><|im_start|>{% if not enable_thinking %}no{% endif %}"


def build_flux_pipeline(folder, distilled=False):
    from diffusers import AutoencoderKL, FlowMatchEulerDiscreteScheduler, FluxPipeline, FluxTransformer2DModel
    from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer, T5Config, T5EncoderModel, T5TokenizerFast

    torch.manual_seed(0)
    write_clip_tokenizer(folder / "tokenizer", CLIP_MERGES)
    pieces = [(piece, 0.0) for piece in ("<pad>", "</s>", "<unk>", "▁", *string.ascii_letters, ",")]
    FluxPipeline(
        scheduler=FlowMatchEulerDiscreteScheduler(shift=3.0, use_dynamic_shifting=True),
        vae=AutoencoderKL(**TINY_VAE, **FLUX_LATENTS),
        text_encoder=CLIPTextModel(CLIPTextConfig(**clip_config()["text_config"])),
        tokenizer=CLIPTokenizer.from_pretrained(folder / "tokenizer", model_max_length=77),
        text_encoder_2=T5EncoderModel(T5Config(vocab_size=64, d_model=24, d_kv=8, d_ff=32, num_layers=1, num_heads=2)),
        tokenizer_2=T5TokenizerFast(vocab=pieces, extra_ids=0),
        transformer=FluxTransformer2DModel(
            num_layers=1,
            num_single_layers=1,
            num_attention_heads=2,
            attention_head_dim=16,
            axes_dims_rope=(4, 6, 6),
            joint_attention_dim=24,
            pooled_projection_dim=32,
            guidance_embeds=True,
        ),
    ).save_pretrained(folder)
    return folder


def build_z_image_pipeline(folder, distilled=False):
    from diffusers import AutoencoderKL, FlowMatchEulerDiscreteScheduler, ZImagePipeline, ZImageTransformer2DModel
    from transformers import Qwen3Model

    torch.manual_seed(0)
    transformer = ZImageTransformer2DModel(
        dim=192, n_layers=1, n_refiner_layers=1, n_heads=3, n_kv_heads=3, cap_feat_dim=16, axes_dims=[16, 24, 24]
    )
    for padding in (transformer.x_pad_token, transformer.cap_pad_token):
        torch.nn.init.normal_(padding)
    ZImagePipeline(
        scheduler=FlowMatchEulerDiscreteScheduler(shift=3.0),
        vae=AutoencoderKL(**TINY_VAE, **FLUX_LATENTS),
        transformer=transformer,
        **_qwen3(folder, Qwen3Model, layers=2),
    ).save_pretrained(folder)
    return folder


def build_klein_pipeline(folder, distilled=False):
    from diffusers import (
        AutoencoderKLFlux2,
        FlowMatchEulerDiscreteScheduler,
        Flux2KleinPipeline,
        Flux2Transformer2DModel,
    )
    from transformers import Qwen3ForCausalLM

    torch.manual_seed(0)
    vae = AutoencoderKLFlux2(**TINY_VAE)
    vae.bn.running_mean.normal_(std=0.3)
    vae.bn.running_var.uniform_(0.3, 3)
    transformer = Flux2Transformer2DModel(
        num_layers=1, num_single_layers=1, num_attention_heads=1, joint_attention_dim=48, guidance_embeds=False
    )
    # Strong references and sharp attention, so that a token in the wrong place shows in the picture.
    vae.quant_conv.weight.data *= 10
    for name, weight in transformer.named_parameters():
        weight.data *= 4 if "norm_q" in name or "modulation" in name else 1
    Flux2KleinPipeline(
        scheduler=FlowMatchEulerDiscreteScheduler(shift=3.0, use_dynamic_shifting=True),
        vae=vae,
        transformer=transformer,
        is_distilled=distilled,
        **_qwen3(folder, Qwen3ForCausalLM, layers=28),  # the pipeline reads layers 9, 18 and 27
    ).save_pretrained(folder)
    return folder


def build_krea2_pipeline(folder, distilled=False):
    from diffusers import AutoencoderKLQwenImage, FlowMatchEulerDiscreteScheduler, Krea2Pipeline
    from transformers import Qwen3VLModel

    torch.manual_seed(0)
    tokenizer, config = _qwen3_vl(folder)
    Krea2Pipeline(
        scheduler=FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True, max_image_seq_len=6400),
        vae=AutoencoderKLQwenImage(base_dim=8, num_res_blocks=1),
        text_encoder=Qwen3VLModel(config),
        tokenizer=tokenizer,
        transformer=tiny_krea2(),
        text_encoder_select_layers=(1, 2),
        is_distilled=distilled,
    ).save_pretrained(folder)
    return folder


def tiny_krea2():
    """In the smallest shapes that ComfyUI can build."""
    from diffusers import Krea2Transformer2DModel

    text = {"hidden_dim": 16, "num_attention_heads": 1, "num_key_value_heads": 1, "intermediate_size": 128}
    return Krea2Transformer2DModel(
        num_layers=1,
        num_attention_heads=1,
        num_key_value_heads=1,
        intermediate_size=384,
        num_text_layers=2,
        **{f"text_{name}": size for name, size in text.items()},
    )


def build_qwen_image_pipeline(folder, distilled=False):
    from diffusers import (
        AutoencoderKLQwenImage21,
        FlowMatchEulerDiscreteScheduler,
        QwenImage21Pipeline,
        QwenImage21Transformer2DModel,
    )
    from transformers import (
        Qwen2VLImageProcessor,
        Qwen3VLForConditionalGeneration,
        Qwen3VLProcessor,
        Qwen3VLVideoProcessor,
    )

    torch.manual_seed(0)
    tokenizer, config = _qwen3_vl(folder)
    template = "<|im_start|>system\n{{ messages[0].content[0].text }}<|im_end|>\n"
    vae = AutoencoderKLQwenImage21(base_dim=8, decoder_base_dim=8, num_res_blocks=1)
    vae.decoder.conv_out.bias.data[3] = 1  # mostly opaque
    dynamic = {"use_dynamic_shifting": True, "max_shift": 0.9, "max_image_seq_len": 8192, "shift_terminal": 0.02}
    QwenImage21Pipeline(
        scheduler=FlowMatchEulerDiscreteScheduler(**{} if distilled else dynamic),
        vae=vae,
        text_encoder=Qwen3VLForConditionalGeneration(config),
        processor=Qwen3VLProcessor(Qwen2VLImageProcessor(), tokenizer, Qwen3VLVideoProcessor(), chat_template=template),
        transformer=QwenImage21Transformer2DModel(num_layers=1, num_attention_heads=1, context_in_dim=16),
        sample_sigmas=[1.0, 0.978, 0.954, 0.927, 0.895, 0.845, 0.705, 0.415] if distilled else None,
    ).save_pretrained(folder)
    return folder


# By family. Each takes a folder, and whether the model is step-distilled.
BUILDERS = {
    "flux": build_flux_pipeline,
    "z-image": build_z_image_pipeline,
    "flux2-klein": build_klein_pipeline,
    "krea2": build_krea2_pipeline,
    "qwen-image-2.1": build_qwen_image_pipeline,
}


def _qwen3_vl(folder):
    from transformers import Qwen3Model, Qwen3VLConfig

    parts = _qwen3(folder, Qwen3Model, layers=2)
    text = parts["text_encoder"].config.to_diff_dict()
    text = {name: value for name, value in text.items() if name not in ("model_type", "layer_types")}
    text["rope_parameters"] = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]}
    vision = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "out_hidden_size": 16}
    return parts["tokenizer"], Qwen3VLConfig(text_config=text, vision_config=vision | {"deepstack_visual_indexes": []})


def _qwen3(folder, model_class, layers):
    from transformers import AutoTokenizer, Qwen3Config

    (folder / "tokenizer").mkdir(parents=True, exist_ok=True)
    words = write_qwen_tokenizer(folder / "tokenizer")
    tokenizer = AutoTokenizer.from_pretrained(folder / "tokenizer", pad_token="<|endoftext|>")
    tokenizer.chat_template = CHAT_TEMPLATE
    config = Qwen3Config(
        vocab_size=words,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=layers,
        num_attention_heads=1,
        num_key_value_heads=1,
        head_dim=16,
        initializer_range=0.3,
        tie_word_embeddings=True,
    )
    return {"tokenizer": tokenizer, "text_encoder": model_class(config)}
