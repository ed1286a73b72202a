"""The fixed text that HPSv3 reads with every image. It is the makers', so it comes from their release."""

import ast
import hashlib
import logging
import tempfile
import zipfile
from pathlib import Path

from ..errors import DiscoError
from ..files import write_text

logger = logging.getLogger(__name__)

RUBRIC_FILE = "rubric.txt"
PROMPT_SLOT = "{text_prompt}"
REWARD_TOKEN = "<|Reward|>"

RELEASE_URL = (
    "https://files.pythonhosted.org/packages/20/ed/6feb979b0086f57dc7a8b545693e1dbeffd60c8d942971e0445c65fcf438/"
    "hpsv3-1.0.0-py3-none-any.whl"
)
RELEASE_SHA256 = "1a1b3ed1f538315ddf0e90c55b9f5c8ab3248d772cd713c11f7dfe35bf867ab3"
RELEASE_MODULE = "hpsv3/dataset/data_collator_qwen.py"
RUBRIC_SHA256 = "1fdb9f137fa5a5d9799299e83cfea7d8c37e3faece630e580244236e377a8961"  # with the prompt "X"


def download_rubric() -> str:
    """Read the text out of the makers' wheel. Their code is parsed, and never installed or run."""
    from ..download import download

    with tempfile.TemporaryDirectory() as scratch:
        download(RELEASE_URL, Path(scratch, "release.whl"), RELEASE_SHA256)
        with zipfile.ZipFile(Path(scratch, "release.whl")) as wheel:
            module = ast.parse(wheel.read(RELEASE_MODULE))
    values = {ast.unparse(node.targets[0]): node.value for node in module.body if isinstance(node, ast.Assign)}
    return ast.literal_eval(values["INSTRUCTION"]) + ast.literal_eval(values["prompt_with_special_token"])


def fetch_rubric(folder: Path) -> None:
    write_text(folder / RUBRIC_FILE, download_rubric())


def is_official(rubric: str) -> bool:
    return hashlib.sha256(rubric.replace(PROMPT_SLOT, "X").encode()).hexdigest() == RUBRIC_SHA256


def read_rubric(folder: Path) -> str:
    file = folder / RUBRIC_FILE
    rubric = file.read_text(encoding="utf-8-sig", errors="replace")
    before_reward, *after_reward = rubric.split(REWARD_TOKEN)
    if len(after_reward) != 1 or PROMPT_SLOT not in before_reward:
        raise DiscoError(f"{file} must hold {PROMPT_SLOT} and then one {REWARD_TOKEN}. Delete it to download it again.")
    if not is_official(rubric):
        logger.warning("%s is not the makers' rubric, so scores will not be official. Delete it to get theirs.", file)
    return rubric
