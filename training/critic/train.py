"""`python -m training.critic train`, on transformers' Trainer."""

import math
import os
import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import torch
from accelerate import PartialState
from safetensors.torch import save
from transformers import Trainer, TrainingArguments, set_seed

from disco_core.aspects import MOST_CRITIC_REFERENCES, Aspect
from disco_core.chat import MODEL_FILES
from disco_core.critic.folder import BASE_NOTE, DETECTOR, LIMITS, TRAINED_ON, WEIGHTS, Card
from disco_core.critic.network import Critic, load_conversation
from disco_core.errors import DiscoError
from disco_core.files import atomic
from disco_core.fingerprints import model_id
from disco_core.hub import model_folder
from training.common.labels import Label, fingerprints, read_labels
from training.common.launch import launch

from .comparison import FACE_SIZE, find_detector, fit_comparison
from .loss import PairEncoder, PairLoss, TermsInLog
from .options import TrainOptions
from .unfinished import Unfinished

# Short, since the critic learns the criteria from its labels, and reads the question again with every image.
QUESTIONS: dict[Aspect, str] = {
    "prompt_following": "Does the picture follow the prompt?",
    "identity_consistency": "Does the last picture keep each character's face?",
    "visual_quality": "How good does the picture look?",
}
WARM_UP = 0.05  # of the steps
GPU_LOADER_WORKERS = 4


def train(options: TrainOptions, arguments: Sequence[str] = ()) -> None:
    """`arguments` are the command's own, with which it starts more ranks."""
    unfinished, is_rank = Unfinished(options.output), "LOCAL_RANK" in os.environ
    unfinished.check_output()
    labels = read_labels(options.labels)
    seen = fingerprints(path for label in labels for path in (*label.pictures, *label.references))
    detector = None if unfinished.predates_faces() else find_detector(options.face_pack, labels)
    base = model_folder(options.base, MODEL_FILES)
    card = _card(options, labels, base, compares_faces=bool(detector))
    ranks = int(os.environ["WORLD_SIZE"]) if is_rank else options.gpus
    passes = math.ceil(options.pairs_per_step / ranks)
    unfinished.describe(options, card, detector, labels, seen, passes * ranks)
    if ranks > 1 and not is_rank:
        return launch(ranks, arguments, "training.critic")

    settings = _settings(options, unfinished.path, passes, math.ceil(options.epochs * len(labels) / (passes * ranks)))
    with unfinished.lock() if settings.process_index == 0 else nullcontext():
        critic = _fit(options, settings, Critic(card, base, detector=detector), labels, unfinished.last_checkpoint())
        if settings.process_index == 0:
            _save(critic, detector, {seen[path] for label in labels for path in label.pictures}, options)
            print(f"Trained on {len(labels):,} pairs. The critic is in {options.output}.")
    PartialState().destroy_process_group()


def _card(options: TrainOptions, labels: list[Label], base: Path, compares_faces: bool) -> Card:
    if (references := max(len(label.references) for label in labels)) > MOST_CRITIC_REFERENCES:
        raise DiscoError(f"A label has {references} references, and the limit is {MOST_CRITIC_REFERENCES}.")
    conversation = load_conversation(options.base, base, options.size)
    critiques = {text for label in labels for text in label.critiques if text}
    longest, text = max(((len(conversation.encode(text)), text) for text in critiques), default=(1, ""))
    if longest > (most := LIMITS["critique_tokens"][1]):
        raise DiscoError(
            f'The critique "{text:.60}…" in {options.labels} has {longest:,} tokens. The limit is {most:,}.'
        )
    labelled = {label.aspect for label in labels}
    return Card(
        base=base.resolve().name if Path(options.base).is_dir() else options.base,
        base_id=model_id(options.base, base),
        precision=options.precision,
        rank=options.rank,
        size=options.size,
        critique_tokens=min(2 * longest, most),
        questions={aspect: question for aspect, question in QUESTIONS.items() if aspect in labelled},
        face_size=FACE_SIZE if compares_faces else None,
    )


def _settings(options: TrainOptions, folder: Path, passes: int, steps: int) -> TrainingArguments:
    on_gpu = torch.cuda.is_available()
    settings = TrainingArguments(
        output_dir=str(folder),
        use_cpu=not on_gpu,
        per_device_train_batch_size=1,  # a pair's rows are equally long up to the critiques, so nothing is masked
        gradient_accumulation_steps=passes,
        num_train_epochs=options.epochs,
        learning_rate=options.learning_rate,
        warmup_steps=int(WARM_UP * steps),
        seed=options.seed,
        save_steps=options.checkpoint_steps,
        save_total_limit=2,
        logging_steps=10,
        logging_nan_inf_filter=False,
        report_to="none",
        remove_unused_columns=False,
        ddp_find_unused_parameters=False,
        dataloader_num_workers=GPU_LOADER_WORKERS * on_gpu,
        dataloader_pin_memory=on_gpu,
    )
    settings._n_gpu = min(settings.n_gpu, 1)  # or one process would spread itself over every GPU, without the base
    set_seed(options.seed)
    return settings


def _fit(
    options: TrainOptions, settings: TrainingArguments, critic: Critic, labels: list[Label], checkpoint: str | None
) -> Critic:
    critic.to(settings.device)
    if options.gradient_checkpointing:
        critic.decoder().train().activation_checkpointing_enable()
    encoder = PairEncoder(critic.conversation, critic.card.questions, fit_comparison(critic, labels))
    loss = PairLoss(critic, options.ranking_weight)
    trainer = Trainer(loss, settings, encoder, train_dataset=labels, callbacks=[TermsInLog(loss)])
    trainer.train(resume_from_checkpoint=checkpoint)
    if not all(weight.isfinite().all() for weight in critic.adapter.parameters()):
        raise DiscoError("Training diverged. Lower --learning-rate, and choose another --output.")
    return critic


def _save(critic: Critic, detector: Path | None, trained_on: set[str], options: TrainOptions) -> None:
    with atomic(options.output.resolve()) as folder:
        critic.card.write(folder)
        if detector:
            shutil.copyfile(detector, folder / DETECTOR)
        if Path(options.base).is_dir():
            (folder / BASE_NOTE).write_text(str(Path(options.base).resolve()), encoding="utf-8")
        # save_file would make it private to this user, and ComfyUI may run as another.
        (folder / WEIGHTS).write_bytes(save(critic.adapter.state_dict()))
        (folder / TRAINED_ON).write_text("".join(f"{line}\n" for line in sorted(trained_on)), encoding="ascii")
