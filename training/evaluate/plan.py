"""What `generate` is to draw, and whether its folder can take that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any, TypeVar

from disco_core.errors import DiscoError
from disco_core.files import write_json
from disco_core.lora import Lora, find_lora, read_lora
from training.batching import batched
from training.config import Config, EvaluationConfig, ModelConfig
from training.folders import refuse_changes
from training.inputs import built_in_prompts, lora_digest
from training.policies import Outline, checked_outline
from training.presets import defaults
from training.prompts import Prompt, generate_prompts, read_prompts, write_prompts
from training.references import checked_contents, located, prompts_digest

from .geneval2 import read_geneval2, write_image_paths
from .inventory import printable
from .options import GenerateOptions
from .records import GENERATION, PROMPTS
from .testbench import read_testbench

Part = TypeVar("Part", ModelConfig, EvaluationConfig)
# Savings of memory that change the pictures, so that a folder keeps those that it began with.
LASTING_SAVINGS = ("quantised", "tiled_decoding")


@dataclass(frozen=True)
class Plan:
    config: Config
    prompts: list[Prompt]  # one for each picture, with its file; the index is the seed
    conditions: list[Prompt]  # the same as the model gets them: with references that open, or with none
    lora: Lora
    outline: Outline
    record: dict[str, Any]

    def fitted(self, config: Config) -> "Plan":
        settings = self.record["settings"] | {name: getattr(config.model, name) or None for name in LASTING_SAVINGS}
        return replace(self, config=config, record=self.record | {"settings": settings})

    def path(self, index: int) -> Path:
        return self.config.folder / str(self.prompts[index].file)

    def unfinished_batches(self) -> list[Sequence[int]]:
        """A batch is drawn whole even if it lacks one picture, since another shape would round differently."""
        batches = batched(range(len(self.prompts)), self.config.evaluation.micro_batch)
        return [batch for batch in batches if not all(self.path(index).exists() for index in batch)]

    def check_folder(self) -> None:
        """Refuse a folder that holds anything but this very set. One without pictures has nothing to lose."""
        folder = self.config.folder
        saved = GENERATION.read(folder)
        if saved is None:
            if other := next(folder.glob("[!.]*"), None):
                raise DiscoError(f"{folder} already holds {other.name}. Choose a new or empty --output.")
        elif any(folder.glob("*.png")):
            message = f"{folder} holds pictures drawn with other settings. Restore them, or choose another --output:"
            refuse_changes(saved["settings"], self.record["settings"], message)

    def write(self) -> None:
        write_json(self.config.folder / GENERATION.file, self.record)
        if self.record["benchmark"] == "geneval2":
            write_image_paths(self.config.folder, self.prompts)
        else:
            write_prompts(self.config.folder / PROMPTS, self.prompts)


def make_plan(options: GenerateOptions) -> Plan:
    config, asked = _config(options), _prompts(options)
    lora = {} if options.lora is None else read_lora(find_lora(options.lora), options.lora_alpha)
    repeated = islice(cycle(asked), options.pictures or len(asked))
    prompts = [replace(prompt, file=f"{index}.png") for index, prompt in enumerate(repeated)]
    outline = checked_outline(config)
    conditions = _conditions(options, prompts, outline.policy.takes_references)
    references = checked_contents(conditions)
    record = (
        GENERATION.header
        | {
            "preset": config.preset,
            "miniature": config.model.is_miniature,
            "benchmark": "geneval2" if options.geneval2 else "testbench" if options.testbench else None,
            "lora": options.lora and printable(Path(options.lora).name),
            "quality": config.evaluation.quality,
            "settings": {  # all that decides the pictures
                **{name: getattr(config.model, name) for name in ("source", "precision", "guidance", "text_tokens")},
                "size": config.evaluation.size,
                "steps": config.evaluation.steps,
                "pictures": len(prompts),
                "prompts": prompts_digest(conditions, references)[:16],
                "reference_size": config.model.reference_size if references else None,
                "lora": lora_digest(lora)[:16] if lora else None,
            },
        }
    )
    plan = Plan(config, prompts, conditions, lora, outline, record).fitted(config)
    plan.check_folder()
    return plan


def _config(options: GenerateOptions) -> Config:
    preset = defaults(options.preset)
    model = _overridden(preset.model, options, "source", "vae", "guidance", "text_tokens", "reference_size")
    evaluation = _overridden(preset.evaluation, options, "size", "steps", "micro_batch")
    if model.is_miniature and evaluation.size != preset.evaluation.size:
        raise DiscoError(f"The miniature draws only at {preset.evaluation.size} px.")
    if (saved := GENERATION.read(options.output)) and any(options.output.glob("*.png")):
        begun: dict[str, Any] = {name: bool(saved["settings"].get(name)) for name in LASTING_SAVINGS}
        model = replace(model, **begun)
    model = _overridden(replace(model, gradient_checkpointing=False, offload_latents=False), options, "quantised")
    return replace(
        preset, output=options.output, trackers=(), memory_gb=options.memory_gb, model=model, evaluation=evaluation
    )


def _conditions(options: GenerateOptions, prompts: list[Prompt], takes_references: bool) -> list[Prompt]:
    if options.references and not takes_references:
        raise DiscoError(f"{options.preset} draws from text alone. Leave out --references, or choose flux2-klein.")
    file = options.prompts or options.testbench
    if file is None or options.text_only or not takes_references:
        return [replace(prompt, references=()) for prompt in prompts]
    # TestBench keeps its list in data/, and starts its paths one folder up.
    return located(prompts, options.references or (file.absolute().parent.parent if options.testbench else file.parent))


def _overridden(part: Part, options: GenerateOptions, *names: str) -> Part:
    return replace(part, **{name: value for name in names if (value := getattr(options, name)) is not None})


def _prompts(options: GenerateOptions) -> list[Prompt]:
    if options.geneval2:
        return read_geneval2(options.geneval2)
    if options.testbench:
        return [case.prompt for case in read_testbench(options.testbench)]
    return read_prompts(options.prompts) if options.prompts else _test_prompts(options)


def _test_prompts(options: GenerateOptions) -> list[Prompt]:
    return (
        built_in_prompts(defaults(options.preset))("test")
        if options.preset == "mini-photo"
        else generate_prompts("test")
    )
