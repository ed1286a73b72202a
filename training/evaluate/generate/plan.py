"""What `generate` is to draw, and whether its folder can take that."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched, cycle, islice
from pathlib import Path
from typing import Any

from disco_core.errors import DiscoError
from disco_core.files import atomic, write_json
from disco_core.lora import Factors, Lora, find_lora, read_lora
from disco_core.lora.portable import lora_digest
from training.common.folders import OutputFolder
from training.common.paths import printable
from training.config.presets import caveats_of, defaults, model_conflicts
from training.config.schema import Config, EvaluationConfig, ModelConfig
from training.families import FAMILIES
from training.policies import ModelSkeleton
from training.prompts import Prompt, read_prompts, write_prompts
from training.prompts.references import checked_contents, prompts_digest, resolve_paths
from training.session.model import check_model, files_digest

from ..geneval2 import read_geneval2, write_image_paths
from ..options import GenerateOptions
from ..records import GENERATION, PROMPTS, REFERENCES_NOTE, note_folder, public_source, read_generation
from ..testbench import read_testbench

# Savings of memory that change the images, so that a folder keeps those that it began with.
LASTING_SAVINGS = ("quantised", "tiled_decoding")
BUILT_IN = ".cast"  # holds the references of a miniature's own prompts


@dataclass(frozen=True)
class GenerationPlan:
    config: Config
    prompts: list[Prompt]  # one for each image, with its file
    conditions: list[Prompt]  # the same as the model gets them: with references that open, or with none
    seeds: range
    lora: Lora
    skeleton: ModelSkeleton
    record: dict[str, Any]
    reference_folder: Path | None

    def with_savings(self, config: Config) -> "GenerationPlan":
        settings = self.record["settings"] | {name: getattr(config.model, name) or None for name in LASTING_SAVINGS}
        return replace(self, config=config, record=self.record | {"settings": settings})

    def path(self, index: int) -> Path:
        return self.config.folder / str(self.prompts[index].file)

    def unfinished_batches(self) -> list[Sequence[int]]:
        """A batch is drawn whole even if it lacks one image, since another shape would round differently."""
        batches = batched(range(len(self.prompts)), self.config.evaluation.micro_batch)
        return [batch for batch in batches if not all(self.path(index).exists() for index in batch)]

    @property
    def folder(self) -> OutputFolder:
        return _output_folder(self.config.folder)

    def check_folder(self) -> None:
        """Refuse a folder that holds anything but this very set."""
        if saved := self.folder.check():
            self.folder.refuse_changes(saved["settings"], self.record["settings"])

    def write(self) -> None:
        folder, start = self.config.folder, self.reference_folder
        way = start and note_folder(start, folder, REFERENCES_NOTE)
        write_json(folder / GENERATION.file, self.record | {"references": way})
        if self.record["benchmark"] == "geneval2":
            write_image_paths(self.config.folder, self.prompts)
        elif start == folder / BUILT_IN:
            write_prompts(folder / PROMPTS, _with_copied_references(self.prompts, start))
        else:
            write_prompts(folder / PROMPTS, self.prompts)


def plan_generation(options: GenerateOptions) -> GenerationPlan:
    config = _config(options)
    asked = _prompts(options, config)
    lora = {} if options.lora is None else read_lora(find_lora(options.lora), options.lora_alpha)
    lora = {name: Factors(down, options.lora_strength * up) for name, (down, up) in lora.items()}
    repeated = islice(cycle(asked), options.pictures or len(asked))
    prompts = [replace(prompt, file=f"{index}.png") for index, prompt in enumerate(repeated)]
    skeleton = check_model(config)
    start = _reference_folder(options, prompts, skeleton.policy.takes_references)
    conditions = resolve_paths(prompts, start) if start else [replace(each, references=()) for each in prompts]
    references = checked_contents(conditions)
    record = (
        GENERATION.header
        | {
            "preset": config.preset,
            "miniature": bool(caveats_of(config.preset)),
            "benchmark": "geneval2" if options.geneval2 else "testbench" if options.testbench else None,
            "lora": options.lora and printable(Path(options.lora).name),
            "quality": config.evaluation.quality or config.quality.model,
            "settings": {  # all that decides the images
                "source": public_source(config.model.source),
                **{name: getattr(config.model, name) for name in ("precision", "guidance", "text_tokens")},
                "size": config.evaluation.size,
                "steps": config.evaluation.steps,
                "pictures": len(prompts),
                "prompts": prompts_digest(conditions, references)[:16],
                "reference_size": config.model.reference_size if references else None,
                "model_files": files_digest(config.model),
                "pipeline": public_source(config.model.pipeline) if config.model.single_files else None,
                "first_seed": options.first_seed or None,
                "lora_strength": None if options.lora_strength == 1 else options.lora_strength,
                "lora": lora_digest(lora)[:16] if lora else None,
            },
        }
    )
    seeds = range(options.first_seed, options.first_seed + len(prompts))
    plan = GenerationPlan(config, prompts, conditions, seeds, lora, skeleton, record, start).with_savings(config)
    plan.check_folder()
    return plan


def _config(options: GenerateOptions) -> Config:
    preset = defaults(options.preset)
    model = _overridden(preset.model, options, "source", "pipeline", "vae", "text_encoders")
    model = _overridden(model, options, "guidance", "text_tokens", "reference_size")
    evaluation = _overridden(preset.evaluation, options, "size", "steps", "micro_batch")
    if saved := _output_folder(options.output).check():
        begun: dict[str, Any] = {name: bool(saved["settings"].get(name)) for name in LASTING_SAVINGS}
        model = replace(model, **begun)
    model = _overridden(replace(model, gradient_checkpointing=False, offload_latents=False), options, "quantised")
    config = replace(preset, output=options.output, memory_gb=options.memory_gb, model=model, evaluation=evaluation)
    if problem := next(model_conflicts(config), None):
        raise DiscoError(problem)
    return config


def _output_folder(path: Path) -> OutputFolder:
    return OutputFolder(path, read_generation, work=["*.png"])


def _reference_folder(options: GenerateOptions, prompts: list[Prompt], takes_references: bool) -> Path | None:
    """Return the folder at which the references' paths start, or None if the images are drawn from text alone."""
    if options.references and not takes_references:
        raise DiscoError(f"{options.preset} draws from text alone. Leave out --references, or choose flux2-klein.")
    if options.text_only or not takes_references or not any(prompt.references for prompt in prompts):
        return None
    if options.testbench:  # its list is in data/, and its paths start one folder up
        return options.references or options.testbench.absolute().parent.parent
    return options.references or (options.prompts.parent if options.prompts else options.output / BUILT_IN)


def _overridden[Part: (ModelConfig, EvaluationConfig)](part: Part, options: GenerateOptions, *names: str) -> Part:
    return replace(part, **{name: value for name in names if (value := getattr(options, name)) is not None})


def _prompts(options: GenerateOptions, config: Config) -> list[Prompt]:
    if options.geneval2:
        return read_geneval2(options.geneval2)
    if options.testbench:
        return [case.prompt for case in read_testbench(options.testbench)]
    if options.prompts:
        return read_prompts(options.prompts)
    built_in = FAMILIES[config.model.family].prompts("test")
    return [replace(prompt, references=()) for prompt in built_in] if options.text_only else built_in


def _with_copied_references(prompts: Sequence[Prompt], folder: Path) -> list[Prompt]:
    """A miniature's own references last only as long as the process, and `score` needs them."""
    for file in {Path(name) for prompt in prompts for name in prompt.references}:
        with atomic(folder / file.name) as partial:
            shutil.copyfile(file, partial)
    return [replace(each, references=tuple(Path(name).name for name in each.references)) for each in prompts]
