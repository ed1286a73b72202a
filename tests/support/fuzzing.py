"""Each parser of ours as a function of a file, with a file that it reads. Damage may raise DiscoError alone."""

import json
import sqlite3
from contextlib import closing
from io import BytesIO

import numpy as np
import torch
from PIL import Image, ImageCms, PngImagePlugin
from safetensors.torch import save

from disco_core.bank import Bank
from disco_core.bank.holdings import Held
from disco_core.faces import Faces
from disco_core.faces.onnx.graph import Graph, Node, read_graph, read_signature, serialise
from disco_core.headcount import MOST_PEOPLE, people_in
from disco_core.images import read_picture
from disco_core.lora import read_lora
from training.config.parsing import as_json, parse
from training.evaluate.score.captions import own_prompt
from training.evaluate.score.comfy_prompt import positive_prompt
from training.evaluate.testbench import read_testbench
from training.judge import replies
from training.prompts import read_prompts

_COMFY_GRAPH = json.dumps(
    {
        "1": {"class_type": "PrimitiveString", "inputs": {"value": "Three friends"}},
        "2": {"class_type": "CLIPTextEncode", "inputs": {"text": ["1", 0], "clip": ["1", 1]}},
        "3": {"class_type": "KSampler", "inputs": {"positive": ["2", 0], "seed": 1}},
        "4": {"class_type": "SaveImage", "inputs": {"images": ["3", 0], "filename_prefix": "a/b"}},
    }
)
_PEFT_CONFIG = '{"r": 2, "lora_alpha": 4, "use_rslora": true, "alpha_pattern": {"a": 3}, "rank_pattern": {}}'
_FACTORS = {"transformer.a.lora_A.weight": torch.ones(2, 3), "transformer.a.lora_B.weight": torch.ones(4, 2)}
_FACE = Faces(np.array([[0, 0, 50, 50]]), np.ones(1), np.zeros((1, 5, 2)), np.eye(1, 4, dtype="f"), "test", "paper")


def _text(file):
    return file.read_text(encoding="utf-8", errors="replace")


def _head_count(file):
    assert 1 <= people_in(_text(file)) <= MOST_PEOPLE


def _prompts(file):
    assert all(each.prompt.strip().encode() and 1 <= each.people <= MOST_PEOPLE for each in read_prompts(file))


def _settings(file):
    json.dumps(as_json(parse(["--config", str(file)])), allow_nan=False)


def _reply(file):
    review = replies.read_review(_text(file))
    assert review is None or 1 <= review.score <= 5
    assert replies.read_choice(_text(file), {"yes": 1}) in (1, None)
    assert replies.read_preference(_text(file)) in (0, 1, None)


def _onnx(file):
    signature, graph = read_signature(file), read_graph(file)
    assert signature == (graph.inputs, graph.outputs)


def _lora(file):
    assert all((up @ down).ndim == 2 and up.isfinite().all() for down, up in read_lora(file).values())


def _peft_config(file):
    (weights := file.with_name("adapter_model.safetensors")).write_bytes(save(_FACTORS))
    _lora(weights)


def _bank(file):
    assert abs(Bank(file).check(Held(b"another"), _FACE, "nothing").similarity).max() < 1.01


def _picture(file):
    picture = read_picture(file)
    assert picture.dtype == torch.uint8 and picture.shape[2] == 3


def _bank_bytes(file):
    Bank(file).check(Held(b"first"), _FACE)
    with closing(sqlite3.connect(file)) as database:  # small pages, so that damage falls on something
        database.executescript("PRAGMA page_size = 512; VACUUM")
    return file.read_bytes()


def _picture_bytes(kind):
    exif, text, saved = Image.Exif(), PngImagePlugin.PngInfo(), BytesIO()
    exif[0x0112] = 6
    text.add_text("prompt", _COMFY_GRAPH)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.new("RGB", (8, 4), "red").save(saved, kind, exif=exif, pnginfo=text, icc_profile=profile)
    return saved.getvalue()


def _onnx_bytes():
    attributes = {"alpha": 0.5, "axis": 1, "mode": "a", "pads": [1, 2], "scales": [1.0], "value": np.ones(1, "<i8")}
    nodes = [Node("Add", ["x", "w"], "y", attributes), Node("Constant", [], "c", attributes)]
    return serialise(Graph("g", nodes, {"w": np.ones((1, 2), "<f4")}, {"x": (None, 2)}, {"y": (1, 2)}, 11))


# By file name: the parser, and its sample or a function that makes one at a path.
PARSERS = {
    "count.txt": (_head_count, "Two old men, a woman and 3 kids in a café, no crowd"),
    "prompts.txt": (_prompts, "Three friends\n\nTwo chefs\n"),
    "prompts.csv": (_prompts, 'Title\nprompt;people;tag;references\n"Two; ""men""";2,0;a;b|c\nOne man;;;\n'),
    "prompts.jsonl": (_prompts, '{"prompt": "Two men", "people": 2, "tag": "a", "references": ["b"]}\n'),
    "config.toml": (_settings, 'preset = "mini"\nseed = 1\noutput = "a"\n[optimizer]\nlearning-rate = 1e-3\n'),
    "config.json": (_settings, '{"version": 1, "recipe": "fast", "reward": {"weights": {"count": 1}}}'),
    "testbench.json": (read_testbench, '[{"prompt": "A", "people": ["b"], "vlm_questions": ["9(yes) 0(no)"]}]'),
    "reply.txt": (_reply, "<think>a</think>**Critique:** Sharp. Score: 4.5/5"),
    "graph.json": (lambda file: positive_prompt(_text(file), "b_00001_.png").encode(), _COMFY_GRAPH),
    "graph.png": (own_prompt, lambda _: _picture_bytes("PNG")),
    "model.onnx": (_onnx, lambda _: _onnx_bytes()),
    "lora.safetensors": (_lora, lambda _: save(_FACTORS, {"lora_adapter_metadata": _PEFT_CONFIG})),
    "adapter_config.json": (_peft_config, _PEFT_CONFIG),
    "bank.sqlite": (_bank, _bank_bytes),
    **{f"picture.{kind}": (_picture, lambda _, kind=kind: _picture_bytes(kind)) for kind in ("png", "jpeg", "tiff")},
}


def sample(file):
    made = PARSERS[file.name][1]
    return made.encode() if isinstance(made, str) else made(file)
