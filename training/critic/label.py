"""The `label` command: draw candidates, ask the judge, read people's corrections, and write the labels."""

import gc
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields

from disco_core.aspects import Review
from disco_core.errors import DiscoError
from training.common.cache import Cache, open_cache
from training.common.launch import launch
from training.common.paths import printable
from training.evaluate.generate import generate
from training.evaluate.generate.plan import plan_generation
from training.evaluate.options import GenerateOptions, ModelOptions
from training.evaluate.records import PROMPTS
from training.prompts import read_prompts
from training.scorers import JudgeSpec

from .answers import Answers
from .candidates import Group, Pair, held_out
from .corrections import Correction, read_corrections, write_sheet
from .label_folder import (
    ANSWERS,
    PICTURES,
    SHEET,
    TEST,
    TRAIN,
    check_judge,
    check_nothing_is_lost,
    copy_inputs,
    label_folder,
    save_labels,
)
from .label_pages import FIRST_PAGE, OUTCOMES, write_pages
from .labels import Label, Source
from .options import LabelOptions

_RANK_VARIABLE = "DISCO_LABEL_RANKS"  # set for the ranks that --gpus starts


def label(options: LabelOptions, arguments: Sequence[str]) -> None:
    if "LOCAL_RANK" in os.environ:
        return _work_as_rank(options)
    folder = options.output
    label_folder(folder).check()
    with label_folder(folder).lock("labelling in"):
        copy_inputs(options)
        drawing, groups = _candidates(options)
        plan = plan_generation(drawing)
        if any(group.references for group in groups) and not plan.skeleton.policy.takes_references:
            raise DiscoError(f"{options.preset} cannot draw the prompts' references. Choose flux2-klein, which can.")
        undrawn, rater = plan.unfinished_batches(), JudgeSpec(options.judge).load("auto")
        with open_cache(folder / ANSWERS) as kept:
            check_judge(folder, kept, rater.id)
            check_nothing_is_lost(folder, kept)
            _announce(groups)
            if options.gpus > 1 and (undrawn or not options.judge.url):
                os.environ[_RANK_VARIABLE] = str(options.gpus)
                launch(options.gpus, arguments, "training.critic")
            elif undrawn:
                _draw(drawing)
            answers = Answers(kept, rater)
            if options.judge.url or options.gpus == 1:
                answers.complete(groups, options.parallel if options.judge.url else 1, options.ask_again)
            _write(options, groups, answers, kept)


def _work_as_rank(options: LabelOptions) -> None:
    """Draw a share of the images and, with a local judge, ask about a share of the prompts."""
    if _RANK_VARIABLE not in os.environ:
        raise DiscoError("label starts its own ranks. Run it with --gpus, and not under torchrun.")
    drawing, groups = _candidates(options)
    _draw(drawing)
    if not options.judge.url:
        rank = int(os.environ["LOCAL_RANK"])
        with open_cache(options.output / ANSWERS) as kept:
            answers = Answers(kept, JudgeSpec(options.judge).load("auto"))
            answers.complete(groups[rank :: options.gpus], 1, options.ask_again, quiet=rank > 0)


def _candidates(options: LabelOptions) -> tuple[GenerateOptions, list[Group]]:
    """What to draw, and where each prompt's images will be: `generate` goes round the prompts again and again."""
    folder = options.output.resolve()
    prompts = read_prompts(folder / PROMPTS)
    count = len(prompts) * options.candidates
    model = {option.name: getattr(options, option.name) for option in fields(ModelOptions)}
    drawing = GenerateOptions(options.output / PICTURES, options.preset, folder / PROMPTS, pictures=count, **model)
    paths = [folder / PICTURES / f"{index}.png" for index in range(count)]
    return drawing, [
        Group(
            index + 1, prompt, tuple(folder / name for name in prompt.references), tuple(paths[index :: len(prompts)])
        )
        for index, prompt in enumerate(prompts)
    ]


def _draw(drawing: GenerateOptions) -> None:
    generate(drawing)
    gc.collect()  # a local judge needs the image model's memory


def _announce(groups: Sequence[Group]) -> None:
    questions = sum(len(group.aspects) * len(group.pictures) ** 2 for group in groups)
    print(f"{len(groups):,} prompts take at most {questions:,} questions in all.")
    if plain := sum(not group.references for group in groups):
        print(f"{plain:,} of them have no references, and get no labels for identity.")


def _write(options: LabelOptions, groups: Sequence[Group], answers: Answers, kept: Cache) -> None:
    folder = options.output
    reviews = {pair: answers.reviews(pair) for group in groups for pair in group.pairs()}
    verdicts = {pair: answers.verdict(pair) for pair in reviews}
    check_nothing_is_lost(folder, kept)  # again, since hours may have passed
    if not (folder / SHEET).exists():
        write_sheet(folder / SHEET, reviews)
    corrections = read_corrections(folder / SHEET, reviews, answers.rater.id)
    labels = []
    for pair, verdict in verdicts.items():
        judged = Correction(verdict.preferred, tuple(filter(None, reviews[pair])), answers.rater.id)
        preferred, pair_reviews, labeller = corrections.get(pair, judged)
        if preferred is not None:
            labels.append(_label(pair, preferred, pair_reviews, "person" if pair in corrections else "model", labeller))
    write_pages(folder, groups, answers, verdicts, corrections)
    _report(groups, answers, Counter(verdict.outcome for verdict in verdicts.values()))
    print(f"{len(corrections):,} corrections were read from {printable(folder / SHEET)}")
    testing = held_out([group.prompt for group in groups], options.test_share)
    for name in (TRAIN, TEST):
        own = [each for each in labels if (each.prompt in testing) == (name == TEST)]
        save_labels(folder / name, own, kept, corrected=bool(corrections))
        print(f"{len(own):,} labels are in {printable(folder / name)}")
    print(f"Look at the pairs in {printable(folder / FIRST_PAGE)}")
    if not labels:
        raise DiscoError("No pair became a label. Choose a stronger --judge.model, or decide pairs in the sheet.")


def _label(pair: Pair, preferred: int, reviews: Sequence[Review], source: Source, labeller: str) -> Label:
    group, (first, second) = pair.group, reviews
    return Label(
        aspect=pair.aspect,
        prompt=group.prompt.prompt,
        people=group.prompt.people,
        references=group.references,
        pictures=(group.pictures[pair.first], group.pictures[pair.second]),
        critiques=(first.critique, second.critique),
        scores=(first.score, second.score),
        preferred=preferred,
        source=source,
        labeller=labeller,
    )


def _report(groups: Sequence[Group], answers: Answers, outcomes: Counter[str]) -> None:
    reviews = [
        answers.review(group, aspect, candidate)
        for group in groups
        for aspect in group.aspects
        for candidate in range(len(group.pictures))
    ]
    print(f"{reviews.count(None):,} of {len(reviews):,} critiques were unreadable. Of {outcomes.total():,} pairs:")
    for outcome, wording in OUTCOMES.items():
        print(f"{outcomes[outcome]:>9,}  {wording}")
