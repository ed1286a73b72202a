"""The positive prompt of a ComfyUI image, from the graph that ComfyUI saves inside its PNGs.

The graph maps a node's id to its `class_type` and `inputs`. An input is a value, or a link: [id, output slot].
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from disco_core.errors import DiscoError
from disco_core.headcount import LONGEST_PROMPT
from training.common.paths import printable

LARGEST_GRAPH = 16 << 20

_CONDITIONING = re.compile(r"positive|cond(itioning)?(_?\d+|_to|_from)?")
_ENCODER_TEXTS = ("text", "text_g", "text_l", "clip_l", "clip_g", "t5xxl", "llama", "prompt", "user_prompt")
_TEXT_CONSTANTS = ("PrimitiveString", "PrimitiveStringMultiline")
_MOST_TEXT_NODES = 100


class Link(NamedTuple):
    node: str
    slot: int


class Node(NamedTuple):
    kind: str
    values: dict[str, Any]
    links: dict[str, Link]


Graph = dict[str, Node]


def prompt_in_picture(path: Path) -> str | None:
    """None if the file holds no graph. Raises DiscoError, saying why, unless the graph has one plain answer."""
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            metadata = picture.info.get("prompt")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None  # if it cannot be decoded either, measuring will say so
    return None if metadata is None else positive_prompt(metadata, path.name)


def positive_prompt(metadata: str, file_name: str) -> str:
    graph = _parse(metadata)
    makers = _walk(graph, _savers(graph, file_name), _picture_inputs)
    conditionings = [link for maker in makers for link in _positive_inputs(graph[maker.node])]
    ends = [
        link.node for link in _walk(graph, conditionings, _passed_on) if not _passed_on(graph[link.node], link.slot)
    ]
    texts = {text: node for node in ends for text in _encoded_texts(graph, node) if text}
    if not texts:
        raise DiscoError("Its ComfyUI graph has no positive prompt.")
    if len(texts) > 1:
        found = "; ".join(f'"{text:.40}" in node {node:.20}' for text, node in list(texts.items())[:3])
        raise DiscoError(
            f"Its ComfyUI graph has {len(texts)} positive prompts that may have made it: {printable(found)}."
        )
    return printable(next(iter(texts)))


def _parse(metadata: str) -> Graph:
    if len(metadata) > LARGEST_GRAPH:
        raise DiscoError(f"Its ComfyUI graph is larger than the limit of {LARGEST_GRAPH >> 20} MB.")
    try:
        nodes = {name: (str(node["class_type"]), node["inputs"].items()) for name, node in json.loads(metadata).items()}
    except (ValueError, RecursionError, AttributeError, LookupError, TypeError):
        raise DiscoError('Its "prompt" metadata is not a ComfyUI graph.') from None
    graph = {}
    for name, (kind, inputs) in nodes.items():
        node = graph[name] = Node(kind, {}, {})
        for field, value in inputs:
            match value:
                case [str(source) | int(source), int(slot)] if str(source) in nodes:
                    node.links[field] = Link(str(source), slot)
                case _:
                    node.values[field] = value
    return graph


def _savers(graph: Graph, file_name: str) -> list[Link]:
    """The nodes that may have written this file. The graph does not say which did, but the file's name often does."""
    savers = [name for name, node in graph.items() if "images" in node.links]
    stem = re.sub(r"_\d+_?\.\w+$", "", file_name)
    named = [name for name in savers if re.split(r"[/\\]", str(graph[name].values.get("filename_prefix")))[-1] == stem]
    return [Link(name, 0) for name in named or savers or graph]


def _walk(graph: Graph, starts: Iterable[Link], onward: Callable[[Node, int], list[Link]]) -> list[Link]:
    """Every link that can be reached, once, so that a loop ends."""
    reached = list(dict.fromkeys(starts))
    seen = set(reached)
    for link in reached:
        fresh = [each for each in dict.fromkeys(onward(graph[link.node], link.slot)) if each not in seen]
        seen.update(fresh)
        reached += fresh
    return reached


def _picture_inputs(node: Node, slot: int) -> list[Link]:
    return [link for field, link in node.links.items() if field != "negative" and not _CONDITIONING.fullmatch(field)]


def _positive_inputs(node: Node) -> list[Link]:
    return [link for field, link in node.links.items() if _CONDITIONING.fullmatch(field)]


def _passed_on(node: Node, slot: int) -> list[Link]:
    """The conditioning that a node's output is made from. ControlNet and its like pass on both, negative second."""
    if node.kind == "ConditioningZeroOut":
        return []
    return [node.links["negative"]] if slot == 1 and "negative" in node.links else _positive_inputs(node)


def _encoded_texts(graph: Graph, name: str) -> Iterator[str]:
    node = graph[name]
    fields = [field for field in _ENCODER_TEXTS if field in node.values or field in node.links]
    if node.kind != "ConditioningZeroOut" and not (fields and "clip" in node.links):
        raise _unreadable(graph, name)
    for field in fields:
        yield _text(graph, name, field, budget=iter(range(_MOST_TEXT_NODES))).strip()


def _text(graph: Graph, name: str, field: str, budget: Iterator[int]) -> str:
    """A text input: typed in, or put together by ComfyUI's own constants and concatenations."""
    node = graph[name]
    text = node.values.get(field)
    if field in node.links and next(budget, None) is not None:
        name = node.links[field].node
        if graph[name].kind in _TEXT_CONSTANTS:
            text = _text(graph, name, "value", budget)
        elif graph[name].kind == "StringConcatenate":
            text = "".join(_text(graph, name, part, budget) for part in ("string_a", "delimiter", "string_b"))
    if not isinstance(text, str):
        raise _unreadable(graph, name)
    if len(text) > LONGEST_PROMPT:
        raise DiscoError(f"Its prompt is longer than the limit of {LONGEST_PROMPT:,} characters.")
    return text


def _unreadable(graph: Graph, name: str) -> DiscoError:
    maker = printable(f"{name:.20} ({graph[name].kind:.60})")
    return DiscoError(f"Its prompt comes from node {maker}, whose result the ComfyUI graph does not hold.")
