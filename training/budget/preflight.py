"""Before the GPUs are spent: `--dry-run` and `--download-only`."""

import shutil
import socket
import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from huggingface_hub.constants import HF_HUB_CACHE
from yarl import URL

from disco_core.critic import fetch_critic
from disco_core.errors import DiscoError
from disco_core.faces.packs import find_pack
from disco_core.quality import MODELS, check_quality, fetch_quality

from ..config import Config, QualityConfig
from ..inputs import Inputs, load_clothing, load_faces, load_scorer, quality_models, read_inputs
from ..judge.rater import load_rater
from ..policies import checked_outline, family
from ..policies.quantisation import check_quantiser
from ..preference.scorers import check_each_has_a_face, checked_critic, open_critic
from .estimate import ASSUMED_CARD_BYTES, ASSUMED_FLOPS, Estimator
from .memory import as_begun, budget_bytes


def download(config: Config) -> None:
    """A served quality model is fetched too, since its server starts on the same machines."""
    read_inputs(config)
    family(config.model.family).download(config.model)
    if config.faces.pack != "mini" and not config.critic:
        find_pack(config.faces.pack)
    load_clothing(config.reward, torch.device("cpu"))
    for quality in quality_models(config):
        if quality.model in MODELS:
            fetch_quality(quality.model, quality.folder)
    if config.critic:
        fetch_critic(config.critic)
    elif config.objective == "adpo":
        load_rater(config.adpo.judge, "cpu")  # which reads no weights until it is asked
    print("Everything that this run needs is on this machine. Set HF_HUB_OFFLINE=1 where there is no network.")


def dry_run(config: Config, ranks: int) -> None:
    """Prints each check as it passes, and raises at the first that does not."""
    _say("config", f"{config.preset}, recipe {config.recipe}, {config.epochs} epochs, into {config.folder}")
    inputs = read_inputs(config)
    people = [prompt.people for prompt in inputs.prompts]
    _say(
        "prompts",
        f"{len(people):,} for {min(people)} to {max(people)} people, {len(inputs.held_out_prompts):,} held out"
        + (f", with {len(inputs.references):,} references" if inputs.references else ""),
    )

    outline = checked_outline(config)
    inputs.check_references(config, outline.policy.takes_references)
    estimator = Estimator(as_begun(config), outline, inputs, ranks)
    adapter = estimator.adapter
    _say("model", f"{config.model.source}, with {_gigabytes(outline.missing_bytes)} still to download")
    _say("LoRA", f"{len(adapter.layers)} modules, {adapter.size:,} parameters")
    if critic := config.critic:
        if not all(map(_is_local_and_down, servers := config.adpo.critic_servers)):
            open_critic(critic, servers, 0, torch.device("cpu"))
        _say("critic", checked_critic(critic))
    else:
        _check_faces(config, inputs)
    if clothing := load_clothing(config.reward, torch.device("cpu")):
        _say("clothing", clothing.id)
    for role, quality in zip(("reward", "evaluation"), quality_models(config), strict=True):
        _say("quality", f"{_checked(quality)} for the {role}")

    budget_is_known = torch.cuda.is_available() or config.memory_gb
    plan = estimator.fit(budget_bytes(config, torch.device("cuda", 0)) if budget_is_known else ASSUMED_CARD_BYTES)
    check_quantiser(plan.config.model)
    cost = estimator.estimate(plan.config)
    _say("disk", _checked_room(config.folder, cost.disk_bytes))
    if outline.missing_bytes:
        _say("disk", _checked_room(Path(HF_HUB_CACHE), outline.missing_bytes))
    name = torch.cuda.get_device_name() if torch.cuda.is_available() else "an H100, since torch sees no GPU here"
    print(f"Estimates, from counting and not from a run, for {name}:")
    _say("passes", f"{cost.passes:.0f} per picture, of {cost.pass_flops / 1e12:.3g} TFLOP each")
    _say("ranks", f"{ranks}, idle {cost.idle_share:.0%} of the time with {config.groups_per_update} groups per update")
    _say("memory", plan.figures())
    _say("plan", plan.choices())
    _say(
        "hours",
        f"{cost.hours:.1f}, or {cost.hours * ranks:.0f} GPU-hours, at {ASSUMED_FLOPS / 1e12:.0f} TFLOP/s per GPU",
    )


def _check_faces(config: Config, inputs: Inputs) -> None:
    engine = "torch" if config.faces.engine == "auto" else config.faces.engine  # as on a GPU
    faces, face_models = load_faces(replace(config.faces, engine=engine), torch.device("cpu"))
    faces(torch.zeros(1, 64, 64, 3, dtype=torch.uint8))
    if config.objective == "adpo":
        check_each_has_a_face(inputs.references, faces)
    _say("faces", face_models["embedder"])


def _checked(quality: QualityConfig) -> str:
    if quality.servers and all(map(_is_local_and_down, quality.servers)):
        return f"{_checked(replace(quality, servers=()))} (its server is not running yet)"
    if quality.servers:
        load_scorer(replace(quality, patience_seconds=0), torch.device("cpu"))
        return f"{quality.model} at {', '.join(quality.servers)}"
    if quality.model in MODELS:
        check_quality(quality.model, quality.folder)
    return quality.model or "none"


def _is_local_and_down(address: str) -> bool:
    """Under Slurm the server starts with the job, so a login node can check only its files."""
    url = URL(address)
    with socket.socket() as probe:
        return url.host in ("127.0.0.1", "localhost") and probe.connect_ex((url.host, url.port)) != 0


def _checked_room(folder: Path, needed: float) -> str:
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    tempfile.TemporaryFile(dir=existing).close()  # raises where the run could not write
    room = f"{folder} needs {_gigabytes(needed)}, and has {_gigabytes(free := shutil.disk_usage(existing).free)} free"
    if free < needed:
        raise DiscoError(f"{room}.")
    return room


def _gigabytes(count: float) -> str:
    return f"{count / 1e9:.1f} GB"


def _say(topic: str, finding: str) -> None:
    print(f"  {topic:8} {finding}", flush=True)
