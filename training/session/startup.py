"""From a config to the objects that carry it out, in stages, with the cheap ones first.

`make_plan` reads the inputs and `check_plan` tries everything else that needs no large download. A dry run is those
two, so it refuses what a run refuses. `--download-only` follows the plan with `fetch`, and a run adds `load`.
"""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch
from huggingface_hub.constants import HF_HUB_CACHE
from torch import Tensor

from disco_core.errors import DiscoError
from disco_core.lora import Lora, find_lora, read_lora
from disco_core.lora.portable import lora_digest
from training.common.randomness import Stream, numpy_generator, torch_generator
from training.common.ranks import Ranks
from training.config.schema import Config
from training.families import FAMILIES
from training.memory.estimate import Estimator
from training.memory.fit import claim_budget
from training.memory.footprint import Footprint
from training.output.checkpoint import Source, latest_record
from training.output.folder import RunFolder
from training.policies import ModelSkeleton
from training.policies.adapter import Adapter
from training.prompts import Prompt, read_prompts
from training.prompts.references import checked_contents, heaviest, prompts_digest, resolve_paths
from training.tasks import make_task
from training.tasks.base import Scorers, Task
from training.trainer.groups import Sampler
from training.trainer.learner import Learner
from training.trainer.loop import Trainer
from training.trainer.validation import Validator

from .model import check_model, compile_blocks, files_digest, fit_model, load_model, require_gpu

Say = Callable[[str, str], None]  # takes a topic, and what was found about it


@dataclass(frozen=True)
class Plan:
    config: Config
    task: Task
    skeleton: ModelSkeleton
    prompts: list[Prompt]
    evaluation_prompts: list[Prompt]
    references: dict[str, str]  # the hash of each, by its path
    starting_lora: Lora

    def warnings(self) -> list[str]:
        trained_on = {(each.prompt, each.references) for each in self.prompts}
        seen = sum((each.prompt, each.references) in trained_on for each in self.evaluation_prompts)
        warning = f"{seen:,} of the {len(self.evaluation_prompts):,} evaluation prompts are also training prompts."
        return [f"{warning} The metrics do not show how the LoRA does on new prompts."] * bool(seen)


class LoadedRun(NamedTuple):
    plan: Plan
    trainer: Trainer
    validator: Validator
    starting_weights: Tensor
    scorers: Scorers
    digests: dict[str, str]  # files can change under an unchanged name, and a resumed run must notice


def print_finding(topic: str, finding: str) -> None:
    print(f"  {topic:8} {finding}", flush=True)


def keep_quiet(topic: str, finding: str) -> None:
    """Only the main rank says what it finds."""


def start(config: Config, ranks: Ranks) -> LoadedRun:
    say = print_finding if ranks.is_main else keep_quiet
    plan = make_plan(config, say)
    require_gpu(plan.skeleton, ranks.device)
    plan, _ = check_plan(plan, ranks.device, ranks.count, claim_budget(config, ranks), say, wait=True)
    return load(plan, ranks)


def make_plan(config: Config, say: Say = keep_quiet, skeleton: ModelSkeleton | None = None) -> Plan:
    say("config", f"{config.preset}, recipe {config.recipe}, {config.epochs} epochs, into {config.folder}")
    task, built_in = make_task(config), FAMILIES[config.model.family].prompts
    prompts = _read_prompts(config.prompts.file) if config.prompts.file else task.own_prompts() or built_in("train")
    evaluation = _read_prompts(config.evaluation.prompts) if config.evaluation.prompts else built_in("test")
    task.check(prompts)
    lora = read_lora(find_lora(config.lora.start_from)) if config.lora.start_from else {}
    references = checked_contents(prompts + evaluation)
    plan = Plan(config, task, skeleton or check_model(config), prompts, evaluation, references, lora)
    if references and not plan.skeleton.policy.takes_references:
        raise DiscoError(
            f'The prompts have "references", but {config.preset} draws from text alone. '
            "Take them out, or choose a preset that reads them, such as flux2-klein."
        )
    task.check(evaluation)
    with_references = f", with {len(references):,} references" * bool(references)
    say("prompts", f"{len(prompts):,} for training and {len(evaluation):,} for evaluation{with_references}")
    head_counts = sorted(Counter(prompt.people for prompt in prompts).items())
    say("people", ", ".join(f"{count:,} for {people}" for people, count in head_counts))
    for warning in plan.warnings():
        say("warning", warning)
    say("model", f"{config.model.source}, with {_gigabytes(plan.skeleton.missing_bytes)} still to download")
    return plan


def check_plan(
    plan: Plan, device: torch.device, ranks: int, budget: float, say: Say, wait: bool
) -> tuple[Plan, Estimator]:
    """Check the scorers, the LoRA, the VRAM and the disk. Return the plan with the savings that it needs."""
    for spec in plan.task.scorer_specs:
        say(spec.topic, spec.check(device, wait))
    plan.task.check_references(list(plan.references), device)
    config, estimator = fit_plan(plan, ranks, budget, say)
    used = sum(file.stat().st_size for file in config.folder.glob("*/**/*.safetensors"))
    say("disk", _check_room(config.folder, max(estimator.disk_bytes(config) - used, 0)))
    if plan.skeleton.missing_bytes:
        say("disk", _check_room(Path(HF_HUB_CACHE), plan.skeleton.missing_bytes))
    return replace(plan, config=config), estimator


def fit_plan(plan: Plan, ranks: int, budget: float, say: Say) -> tuple[Config, Estimator]:
    config, task = _with_saved_quantisation(plan.config), plan.task
    prompt = heaviest(plan.prompts + plan.evaluation_prompts, config.model.reference_size)
    estimator = Estimator(Footprint(plan.skeleton, prompt), config.lora, task.workload, ranks, plan.starting_lora)
    say("LoRA", f"{len(estimator.adapter.layers)} modules, {estimator.adapter.size:,} parameters")
    scorer_bytes: Counter[str] = Counter()
    for spec in task.scorer_specs:
        scorer_bytes[spec.topic] += round(spec.gpu_bytes())
    remedy = (
        "Take the quality model off the GPU with --quality.servers, choose --quality.model hpsv2.1, "
        "serve the judge or critic, or lower --lora.rank, --evaluation.size or --model.reference-size."
    )
    return fit_model(config, lambda each: estimator.memory_use(each, scorer_bytes), budget, remedy, say), estimator


def fetch(plan: Plan) -> None:
    FAMILIES[plan.config.model.family].download(plan.config.model)
    for spec in plan.task.scorer_specs:
        spec.fetch()


def load(plan: Plan, ranks: Ranks) -> LoadedRun:
    config, task = plan.config, plan.task
    scorers = task.load_scorers(ranks.device)
    policy, model_digest = load_model(config.model, ranks.device)
    digests: dict[str, str] = {
        Source.TRAINING_PROMPTS: prompts_digest(plan.prompts, plan.references),
        Source.EVALUATION_PROMPTS: prompts_digest(plan.evaluation_prompts, plan.references),
        Source.STARTING_LORA: lora_digest(plan.starting_lora),
        **_begun_on_built_in_references(plan),
        **scorers.digests,
        Source.BASE_MODEL: model_digest,
        **({Source.MODEL_FILES: files} if (files := files_digest(config.model)) else {}),
        **({Source.QUANTISATION: "nf4"} if config.model.quantised else {}),
    }
    adapter = Adapter(policy.transformer, policy.lora_targets, config.lora, plan.starting_lora)
    if config.model.compile and ranks.device.type == "cuda" and not config.model.quantised:
        compile_blocks(policy)
    generator = torch_generator(numpy_generator(config.seed, Stream.ADAPTER))
    weights = adapter.starting_weights(generator)
    objective, learner = task.objective(policy, adapter), Learner(adapter, weights, config.optimizer, ranks)
    source = task.group_source(Sampler(config, policy, objective, scorers.reward), plan.prompts, learner, digests)
    validator = Validator(config.evaluation, plan.evaluation_prompts, policy, scorers.evaluation, ranks)
    return LoadedRun(plan, Trainer(config, ranks, source, objective, learner), validator, weights, scorers, digests)


def _read_prompts(path: Path) -> list[Prompt]:
    return resolve_paths(read_prompts(path), path.parent)


def _saved_digests(config: Config) -> dict[str, str]:
    return saved.digests if (saved := latest_record(RunFolder(config))) else {}


def _begun_on_built_in_references(plan: Plan) -> dict[str, str]:
    """Built-in portraits are saved anew at each start, and another Pillow gives the same pixels other bytes."""
    config = plan.config
    is_built_in = {
        Source.TRAINING_PROMPTS: not (config.prompts.file or plan.task.own_prompts()) and plan.prompts[0].references,
        Source.EVALUATION_PROMPTS: not config.evaluation.prompts and plan.evaluation_prompts[0].references,
    }
    return {source: digest for source, digest in _saved_digests(config).items() if is_built_in.get(Source(source))}


def _with_saved_quantisation(config: Config) -> Config:
    """A LoRA learns to make up for its base's rounding, so a run keeps that base whatever GPU it resumes on."""
    if not (saved := _saved_digests(config)):
        return config
    quantised = Source.QUANTISATION in saved
    if config.model.quantised not in (None, quantised):
        raise DiscoError(
            f"{config.folder} began on a {'4-bit' if quantised else 'full'} base, and must stay on it. "
            "Leave out --model.quantised, or choose another --output."
        )
    return replace(config, model=replace(config.model, quantised=quantised))


def _check_room(folder: Path, needed: float) -> str:
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    tempfile.TemporaryFile(dir=existing).close()  # raises where the run could not write
    room = f"{folder} needs {_gigabytes(needed)}, and has {_gigabytes(free := shutil.disk_usage(existing).free)} free"
    if free < needed:
        raise DiscoError(f"{room}.")
    return room


def _gigabytes(count: float) -> str:
    return f"{count / 1e9:.1f} GB"
