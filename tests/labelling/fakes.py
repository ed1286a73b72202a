"""A judge whose taste is known, and prompts for it."""

import asyncio
import base64
import hashlib
import io
import json

from PIL import Image
from support.quality import picture

from training.common.pages import data_uri

HOSTILE = '=HYPERLINK("x");@a <script>alert(1)</script> a man'


def write_inputs(folder):
    """Four prompts. The last has no references, and the one before is not to be trusted."""
    folder.mkdir(parents=True, exist_ok=True)
    for seed, name in enumerate(["man.png", "girl.png"]):
        Image.fromarray(picture(seed).numpy()).save(folder / name)
    rows = [
        {"prompt": "A man and a girl fly a kite", "people": 2, "references": ["man.png", "girl.png"]},
        {"prompt": "A girl and a man in a café", "people": 2, "references": ["girl.png", "man.png"]},
        {"prompt": HOSTILE, "people": 2, "references": ["man.png"]},
        {"prompt": "Three friends", "people": 3},
    ]
    (folder / "prompts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "prompts.jsonl"


def merit(uri):
    with Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))) as shown:
        return 1 + int(hashlib.sha256(shown.tobytes()).hexdigest(), 16) % 401 / 100


def merit_of(path):
    with Image.open(path) as image:
        return round(merit(data_uri(image, 1024)), 2)


class Judge:
    """Scores and chooses by `merit`, unless `quirk(question)` has another reply."""

    def __init__(self, quirk=lambda question: None):
        self.quirk, self.busy, self.busiest = quirk, 0, 0

    async def __call__(self, body):
        *pictures, text = body["messages"][0]["content"]
        merits = [merit(each["image_url"]["url"]) for each in pictures[:2]]
        self.busy += 1
        self.busiest = max(self.busiest, self.busy)
        await asyncio.sleep(0.01)
        self.busy -= 1
        if (reply := self.quirk(text["text"])) is not None:
            return reply
        if "Better:" in text["text"]:
            return f"Reason: It is.\nBetter: {1 + (merits[1] > merits[0])}"
        return f"Critique: Worth {merits[0]:.2f}, <b>no more</b>.\nScore: {merits[0]:.2f}"
