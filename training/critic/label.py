"""The `label` command: get candidates, ask the judge, read people's decisions, and write the labels."""

import gc
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import product

from disco_core.errors import DiscoError
from training.common.cache import Cache, open_cache
from training.common.launch import launch
from training.common.paths import printable
from training.evaluate.generate import generate
from training.evaluate.generate.plan import plan_generation
from training.evaluate.options import GenerateOptions, ModelOptions
from training.evaluate.records import PROMPTS
from training.judge.rater import Rater
from training.prompts import read_prompts
from training.scorers import JudgeSpec

from .answers import Answers
from .candidates import Group, held_out
from .corrections import read_corrections, write_sheet
from .decisions import APPLIED, keep_decisions, read_decisions
from .label_folder import (
    ANSWERS,
    PAGE,
    PICTURES,
    SHEET,
    TEST,
    TRAIN,
    browser_name,
    check_judge,
    check_nothing_is_lost,
    copy_prompts,
    label_folder,
    save_labels,
)
from .label_page import write_page
from .label_statistics import as_text, statistics
from .labelling import PARTS, Labelling
from .options import LETTERS, LabelOptions
from .picture_folder import gather_pictures

_RANK_VARIABLE = "DISCO_LABEL_RANKS"  # set for the ranks that --gpus starts
_MOST_NAMED = 5  # of the images that a note is about. The page has them all


def label(options: LabelOptions, arguments: Sequence[str]) -> None:
    if "LOCAL_RANK" in os.environ:
        return _work_as_rank(options)
    folder = options.output
    label_folder(folder).check()
    read_decisions(folder, options.decisions)  # so that a faulty file shows before the long part
    with label_folder(folder).lock("labelling in"):
        if options.prompts and not options.folder:
            copy_prompts(options, options.prompts)
        drawing, groups, left_out = _candidates(options)
        undrawn, rater = drawing if drawing and _is_unfinished(drawing, groups) else None, _rater(options)
        with open_cache(folder / ANSWERS) as kept:
            answers = Answers(kept, rater)
            check_judge(folder, kept, answers.judge)
            check_nothing_is_lost(folder, kept)
            _announce(groups, left_out, answers.judge)
            if options.gpus > 1 and (undrawn or (rater and not options.judge.url)):
                os.environ[_RANK_VARIABLE] = str(options.gpus)
                launch(options.gpus, arguments, "training.critic")
            elif undrawn:
                _draw(undrawn)
            if rater and (options.judge.url or options.gpus == 1):
                answers.complete(groups, options.parallel if options.judge.url else 1, options.ask_again)
            _write(options, groups, left_out, answers, kept)


def _work_as_rank(options: LabelOptions) -> None:
    """Draw a share of the images and, with a local judge, ask about a share of the prompts."""
    if _RANK_VARIABLE not in os.environ:
        raise DiscoError("label starts its own ranks. Run it with --gpus, and not under torchrun.")
    drawing, groups, _ = _candidates(options)
    if drawing:
        _draw(drawing)
    if options.judge.model and not options.judge.url:
        rank = int(os.environ["LOCAL_RANK"])
        with open_cache(options.output / ANSWERS) as kept:
            Answers(kept, _rater(options)).complete(groups[rank :: options.gpus], 1, options.ask_again, quiet=rank > 0)


def _rater(options: LabelOptions) -> Rater | None:
    return JudgeSpec(options.judge).load("auto") if options.judge.model else None


def _candidates(options: LabelOptions) -> tuple[GenerateOptions | None, list[Group], dict[str, str]]:
    """What to draw, where each prompt's images are or will be, and why any were left out."""
    if options.folder:
        return None, *gather_pictures(options, options.folder)
    folder, preset = options.output.resolve(), str(options.preset)
    prompts = read_prompts(folder / PROMPTS)
    count = len(prompts) * options.group_size
    model = {option.name: getattr(options, option.name) for option in fields(ModelOptions)}
    groups = []
    for index, prompt in enumerate(prompts):
        files = tuple(f"{PICTURES}/{at}.png" for at in range(index, count, len(prompts)))  # `generate` goes round
        references, pictures = (tuple(folder / name for name in names) for names in (prompt.references, files))
        groups.append(Group(index + 1, prompt, references, pictures, (preset,) * len(files), files))
    return GenerateOptions(options.output / PICTURES, preset, folder / PROMPTS, pictures=count, **model), groups, {}


def _is_unfinished(drawing: GenerateOptions, groups: Sequence[Group]) -> bool:
    plan = plan_generation(drawing)
    if any(group.references for group in groups) and not plan.skeleton.policy.takes_references:
        raise DiscoError(f"{drawing.preset} cannot draw the prompts' references. Choose flux2-klein, which can.")
    return bool(plan.unfinished_batches())


def _draw(drawing: GenerateOptions) -> None:
    generate(drawing)
    gc.collect()  # a local judge needs the image model's memory


def _announce(groups: Sequence[Group], left_out: Mapping[str, str], judge: str) -> None:
    if left_out:
        print(f"{len(left_out):,} pictures are left out, and the page lists them all:")
        print(*(f"  {file}: {reason}" for file, reason in list(left_out.items())[:_MOST_NAMED]), sep="\n")
    prompts = {group.prompt for group in groups}
    if judge:
        questions = sum(len(group.aspects) * len(group.pictures) ** 2 for group in groups)
        print(f"{len(prompts):,} prompts take at most {questions:,} questions in all.")
    else:
        print(f"There is no --judge.model, so the pairs of {len(prompts):,} prompts are left to people.")
    if plain := sum(not prompt.references for prompt in prompts):
        print(f"{plain:,} of them have no references, and get no labels for identity.")


def _write(
    options: LabelOptions, groups: Sequence[Group], left_out: Mapping[str, str], answers: Answers, kept: Cache
) -> None:
    folder, pairs = options.output, [pair for group in groups for pair in group.pairs()]
    check_nothing_is_lost(folder, kept)  # again, since hours may have passed
    if not options.folder and not (folder / SHEET).exists():  # a folder can grow, which would rename the sheet's pairs
        write_sheet(folder / SHEET, pairs)
    sheet = read_corrections(folder / SHEET, pairs) if (folder / SHEET).exists() else []
    saved = read_decisions(folder, options.decisions)
    keep_decisions(folder, saved)
    labelling = Labelling(groups, answers, sheet, saved)
    labels = labelling.labels()
    tables = statistics(labelling, labels)
    notes = [f"People made {len(saved):,} decisions on the page, and {len(sheet):,} in the sheet.", *_notes(labelling)]
    print(*(f"\n{as_text(table)}" for table in tables), "", *notes, sep="\n")
    testing = held_out([group.prompt for group in groups], options.test_share)
    for name in (TRAIN, TEST):
        own = [each for each in labels.values() if (each.prompt in testing) == (name == TEST)]
        save_labels(folder / name, own, kept, [SHEET] * bool(sheet) + [APPLIED] * bool(saved))
        print(f"{len(own):,} labels are in {printable(folder / name)}")
    write_page(folder, browser_name(kept), labelling, tables, notes[1:], left_out)
    print(f"Label the pairs in {printable(folder / PAGE)}")
    if answers.judge and not labels:
        raise DiscoError("No pair became a label. Choose a stronger --judge.model, or decide pairs on the page.")


def _notes(labelling: Labelling) -> list[str]:
    """Say what the judge or a person gave that no label holds."""
    disputes = list(_disputes(labelling))
    on_the_page = sum(bool(labelling.decisions[each].time) for each in labelling.unused_cells())
    counts = {
        "more scores and critiques differ between rows of the sheet. The page shows them": len(disputes[_MOST_NAMED:]),
        "decisions on the page overrule the sheet": on_the_page,
        "of the judge's reviews go against a person's choice, and are set aside": len(labelling.set_aside),
        "of the judge's choices go against a person's score, and give no label": labelling.overruled(),
        "decisions are kept for pictures that have changed or gone, or no longer form a pair": labelling.lapsed(),
    }
    return disputes[:_MOST_NAMED] + [f"{count:,} {text}." for text, count in counts.items() if count]


def _disputes(labelling: Labelling) -> Iterator[str]:
    """Name the scores and critiques on which rows of the sheet disagree, until the page settles them."""
    unused = labelling.unused_cells()
    for each, kind in product(labelling.candidates, PARTS):
        subject = each.subject(kind)
        if subject in unused and not (used := labelling.decisions[subject]).time:
            yield (
                f"{SHEET} gives picture {LETTERS[each.place]} of prompt {each.group.number} more than one {kind} "
                f"for {each.aspect}. {used.value!r} is used, and not {' or '.join(map(repr, unused[subject]))}."
            )
