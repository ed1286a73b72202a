"""A preset picks the model, and a recipe picks how it is trained."""

from collections.abc import Iterator
from dataclasses import replace

from disco_core.faces.packs import DEFAULT_PACK
from disco_core.rewards import RewardWeights
from training.prompts import read_prompts

from .models import CARTOONS, MINIATURES, MODELS, Model, is_single_file
from .schema import (
    AdpoConfig,
    CheckpointConfig,
    Config,
    EvaluationConfig,
    FaceConfig,
    GrpoConfig,
    JudgeConfig,
    LoraConfig,
    ModelConfig,
    OptimizerConfig,
    PresetName,
    PromptConfig,
    QualityConfig,
    RecipeName,
    RewardConfig,
    SamplingConfig,
)

MINIATURE_CAVEAT = "This is the miniature, a tiny model for tests. Its figures are not those of a full-size model."
MINI_SIZE = 144
SCENE_SIZE = 96
PHOTO_SIZE = "192x80"


def _full_size(name: PresetName, published: Model) -> Config:
    """FLUX.1 has the paper's settings. The others' rank and quality model are chosen with a 24 GB GPU in mind."""
    model = ModelConfig(published.family, published.source, published.source, guidance=published.guidance)
    evaluation = EvaluationConfig(steps=published.steps)
    if model.family == "flux":  # the one family on which compiling was timed
        return Config(name, model=replace(model, compile=True), evaluation=evaluation)
    return Config(
        name,
        recipe="fast",
        model=replace(model, text_tokens=512),
        lora=LoraConfig(rank=32, alpha=64),
        sampling=SamplingConfig(steps=min(published.steps, SamplingConfig.steps)),
        quality=QualityConfig("hpsv2.1"),
        grpo=GrpoConfig(published.noise),
        evaluation=evaluation,
    )


PRESETS = {
    **{name: _full_size(name, model) for name, model in MODELS.items()},
    "mini": Config(
        "mini",
        recipe="fast",
        epochs=100,
        model=ModelConfig("mini", "built-in", precision="fp32", gradient_checkpointing=False),
        lora=LoraConfig(rank=16, alpha=32),
        prompts=PromptConfig(curriculum_epochs=12),
        sampling=SamplingConfig(groups=4, micro_batch=21, size=MINI_SIZE),
        faces=FaceConfig("mini"),
        quality=QualityConfig("mini"),
        optimizer=OptimizerConfig(learning_rate=5e-3, final_rate_share=0.1, updates=1, ema=0.8),
        evaluation=EvaluationConfig(
            every=10,
            validation_pictures=240,
            test_pictures=240,
            size=MINI_SIZE,
            steps=14,
            micro_batch=60,
            quality="mini",
        ),
        checkpoints=CheckpointConfig(minutes=1),
    ),
}
PRESETS["mini-narrative"] = replace(
    PRESETS["mini"],
    preset="mini-narrative",
    recipe="adpo",
    model=replace(PRESETS["mini"].model, family="mini-narrative"),
    sampling=replace(PRESETS["mini"].sampling, size=SCENE_SIZE, steps=8),
    evaluation=replace(PRESETS["mini"].evaluation, size=SCENE_SIZE, steps=8),
    adpo=AdpoConfig(prompts=900, judge=JudgeConfig("mini"), beta=300, noise_levels=8),
)
PRESETS["mini-photo"] = replace(
    PRESETS["mini"],
    preset="mini-photo",
    epochs=24,
    model=replace(PRESETS["mini"].model, family="mini-photo", guidance=1),
    prompts=PromptConfig(curriculum_epochs=0),
    sampling=SamplingConfig(groups=4, group_size=16, micro_batch=16, size=PHOTO_SIZE, steps=10),
    faces=FaceConfig("buffalo_sc"),
    quality=QualityConfig(None),
    optimizer=OptimizerConfig(learning_rate=1e-3, ema=0.8),
    evaluation=EvaluationConfig(
        every=8, validation_pictures=48, test_pictures=240, size=PHOTO_SIZE, steps=10, micro_batch=16, quality=None
    ),
)


def paper(config: Config) -> Config:
    """The presets' own settings. On the miniature, its best rate is twice that of the others."""
    return (
        replace(config, optimizer=replace(config.optimizer, learning_rate=1e-2)) if config.preset == "mini" else config
    )


def fast(config: Config) -> Config:
    """Direct gradients on few, short rollouts, and rewards that see a repeated face and resist cheating."""
    reward = RewardConfig(RewardWeights(0.5, 0.6, 0.5, 0.3), group_term="nearest", discount_missing=True)
    if config.model.family in CARTOONS:  # their decoder and scorers have no gradient, so GRPO explores on two steps
        grpo, sampling = replace(config.grpo, window=2), replace(config.sampling, steps=6)
        return replace(config, sampling=sampling, reward=reward, grpo=grpo)
    is_mini, is_for_clusters = config.preset in MINIATURES, config.model.family == "flux"
    steps, groups = 8 if is_mini else MODELS[config.preset].fast_steps, 8 if is_for_clusters else 2
    return replace(
        config,
        objective="direct",
        epochs=140 if is_mini else 250 if is_for_clusters else 500,
        prompts=replace(config.prompts, curriculum_epochs=0),
        sampling=replace(config.sampling, groups=groups, group_size=6, steps=steps),
        faces=FaceConfig(scoring_pack(config.preset), "thorough"),
        reward=replace(reward, weights=replace(reward.weights, group=0.2), grain_penalty=0.25, damage_penalty=0.5),
        grpo=replace(config.grpo, window=2, noise=min(config.grpo.noise, 0.7)),
        optimizer=OptimizerConfig(
            learning_rate=1e-3 if is_mini else 2e-4,
            warmup_share=0.02,
            final_rate_share=0.1,
            updates=2 if is_mini else 1,
            ema=0.95,
        ),
        evaluation=replace(config.evaluation, every=70 if is_mini else 100, test_pictures=240),
    )


def sft(config: Config) -> Config:
    return replace(config, objective="sft")


def fast_with_characters(config: Config) -> Config:
    """GRPO on short rollouts, since a judge's and a critic's scores have no gradient."""
    is_mini, config = config.model.family in CARTOONS, fast(config)
    epochs, groups, size = (440, 4, 16) if is_mini else (250, 4, 8)
    return replace(
        config,
        objective="grpo",
        known_characters=True,
        epochs=epochs,
        sampling=replace(config.sampling, groups=groups, group_size=size),
        reward=RewardConfig(),
        adpo=replace(config.adpo, distinguishability=True, identity_weight=2.5),
        grpo=replace(config.grpo, kl_weight=0) if is_mini else config.grpo,
        optimizer=replace(config.optimizer, learning_rate=2e-3, weight_decay=1, ema=0.95)
        if is_mini
        else config.optimizer,
        evaluation=replace(config.evaluation, every=110 if is_mini else 50, quality=None),
    )


def adpo(config: Config) -> Config:
    """The paper's method in rounds, on the pairs that differ most in an identity score which sees blending."""
    is_mini, config = config.model.family in CARTOONS, adpo_paper(config)
    ours = replace(config.adpo, distinguishability=True, pairs_per_prompt=2)
    return replace(
        config,
        epochs=12 if is_mini else config.epochs,
        sampling=replace(config.sampling, group_size=16),
        evaluation=replace(config.evaluation, every=2) if is_mini else config.evaluation,
        adpo=replace(ours, prompts=50, round_epochs=1, noise_levels=4)
        if is_mini
        else replace(ours, prompts=64, round_epochs=5),
    )


def adpo_paper(config: Config) -> Config:
    """The ADPO paper's 2,000 updates of two pairs, from four candidates a prompt, sampled as they are evaluated."""
    evaluation, is_mini = config.evaluation, config.model.family in CARTOONS
    updates = 50
    return replace(
        config,
        objective="adpo",
        known_characters=True,
        epochs=16 if is_mini else 40,
        sampling=replace(
            config.sampling, groups=2 * updates, group_size=4, size=evaluation.size, steps=evaluation.steps
        ),
        faces=config.faces if is_mini else replace(config.faces, mode="thorough"),
        # The paper's 5000 is Diffusion-DPO's, whose code halves it.
        adpo=config.adpo if is_mini else replace(config.adpo, beta=2500),
        optimizer=OptimizerConfig(
            "adafactor", 5e-4 if is_mini else 1e-5, warmup_share=0.25, updates=updates, weight_decay=0, ema=0
        ),
        evaluation=replace(evaluation, every=4 if is_mini else 5, test_pictures=240, quality=None),
    )


RECIPES = {"paper": paper, "fast": fast, "sft": sft, "adpo": adpo, "adpo-paper": adpo_paper}


def defaults(preset: PresetName, recipe: RecipeName | None = None) -> Config:
    recipe = recipe or PRESETS[preset].recipe
    return RECIPES[recipe](replace(PRESETS[preset], recipe=recipe))


def suited_defaults(command: Config) -> Config:
    """Return the defaults of a command's preset and recipe, for the task and the aspects that it chose."""
    usual = defaults(command.preset, command.recipe)
    if command.known_characters and command.recipe == "fast":
        usual = fast_with_characters(replace(PRESETS[command.preset], recipe="fast"))
    if usual.model.family in CARTOONS or not usual.known_characters:
        return usual
    # A scorer of billions of parameters is not loaded for an aspect that nobody asked for.
    judge = (
        usual.adpo.judge
        if "prompt_following" in command.adpo.aspects or command.adpo.judge != usual.adpo.judge
        else JudgeConfig()
    )
    quality = (
        usual.quality
        if "visual_quality" in command.adpo.aspects or command.quality != usual.quality
        else QualityConfig(None)
    )
    return replace(usual, adpo=replace(usual.adpo, judge=judge), quality=quality)


def model_conflicts(config: Config) -> Iterator[str]:
    """Yield each setting that does not suit the config's model."""
    family, scorers = config.model.family, (config.faces.pack, config.quality.model, config.evaluation.quality)
    if family in MINIATURES and {config.sampling.size, config.evaluation.size} != {
        size := PRESETS[family].sampling.size
    }:
        yield f"The miniature draws only at {size} px."
    if (config.model.vae and family in CARTOONS) or (config.model.text_encoders and family in MINIATURES):
        yield "The miniatures take no text encoder of your own, and only mini-photo takes a VAE."
    is_usual = config.model.pipeline in (ModelConfig.pipeline, PRESETS[config.preset].model.pipeline)
    if not is_usual and not is_single_file(config.model.source):
        yield "A pipeline is named only beside a source that is a single file. Give a whole one as the source."
    if family in CARTOONS and config.objective == "direct":
        yield "The cartoons have no gradient, so --objective direct cannot train them. mini-photo has one."
    if family not in CARTOONS and "mini" in (*scorers, config.adpo.judge.model):
        yield "The scorers named mini can read only the miniature's pictures."


def has_characters(config: Config) -> bool:
    """Say whether every training prompt has references."""
    if not config.prompts.file:
        return config.preset == "mini-narrative"
    return all(prompt.references for prompt in read_prompts(config.prompts.file))


def caveats_of(preset: str) -> list[str]:
    """Return what a reader of a preset's metrics must also know."""
    return [MINIATURE_CAVEAT] * (preset in MINIATURES)


def scoring_pack(preset: str | None) -> str:
    """Return the face pack with which `score` and the recipe `fast` measure a preset's images, by default."""
    return PRESETS[preset].faces.pack if preset in MINIATURES else DEFAULT_PACK


def scoring_judge(preset: str | None) -> JudgeConfig:
    """Return the judge that `score` asks by default, which is none unless it costs nothing."""
    return PRESETS[preset].adpo.judge if preset == "mini-narrative" else JudgeConfig()
