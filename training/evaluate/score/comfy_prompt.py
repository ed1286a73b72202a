"""The positive prompt of a ComfyUI image, from the graph that ComfyUI saves inside it.

The graph maps a node's id to its `class_type` and `inputs`. An input is a value, or a link: [id, output slot].
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from disco_core.errors import DiscoError
from disco_core.headcount import LONGEST_PROMPT, people_in
from training.common.paths import printable

LARGEST_GRAPH = 16 << 20
EDITED = "It is an edit of another picture, so its prompt need not describe everyone in it."

_LOADER = re.compile(r"load.?image|image.?load", re.I)
_PIXELS = re.compile(r"images?_?\d*|pixels|samples|latent(_image)?|guider|destination|source")
_CONDITIONING = re.compile(r"positive|cond(itioning)?(_?\d+|_to|_from)?")
_ENCODER_TEXTS = ("text", "text_g", "text_l", "clip_l", "clip_g", "t5xxl", "llama", "prompt", "user_prompt")
_TEXT_PASSERS = {"PrimitiveString": "value", "PrimitiveStringMultiline": "value", "PreviewAny": "source"}
_MOST_TEXT_NODES = 100
_END_OF_PREAMBLE = "<Prompt Start>"  # of Lumina's system prompt


class Link(NamedTuple):
    node: str
    slot: int


class Node(NamedTuple):
    kind: str
    values: dict[str, Any]
    links: dict[str, Link]


Graph = dict[str, Node]


def positive_prompt(metadata: str, file_name: str) -> str:
    """Raise DiscoError, saying why, unless the graph has one plain answer."""
    graph = _parse(metadata)
    savers = _savers(graph, file_name)
    if any(_LOADER.search(graph[link.node].kind) for link in _walk(graph, savers, _pixel_inputs)):
        raise DiscoError(EDITED)
    # A detailer's prompt describes one face, and not the image.
    makers = [link.node for link in _walk(graph, savers, _picture_inputs) if "Detailer" not in graph[link.node].kind]
    passes = [_texts_of(graph, maker) for maker in makers]
    texts = {text: node for own in passes for text, node in own.items()}
    if not texts:
        raise DiscoError("Its ComfyUI graph has no positive prompt.")
    # Within one pass, prompts from several nodes may each describe a part of the image.
    if all(len(set(own.values())) <= 1 for own in passes) and (text := _speaking_for_all(texts)):
        return printable(text)
    found = "; ".join(f'"{text:.40}" in node {node:.20}' for text, node in list(texts.items())[:3])
    raise DiscoError(f"Its ComfyUI graph has {len(texts)} positive prompts that may have made it: {printable(found)}.")


def _texts_of(graph: Graph, maker: str) -> dict[str, str]:
    """Return the texts of a sampler or guider, each with the node that encoded it."""
    links = _walk(graph, _positive_inputs(graph[maker]), _passed_on)
    ends = [link.node for link in links if not _passed_on(graph[link.node], link.slot)]
    return {text: node for node in ends for text in _encoded_texts(graph, node) if text}


def _speaking_for_all(texts: dict[str, str]) -> str | None:
    """Return the longest text with a head count, if each other one asks for as many people or adds nobody."""

    def count(text: str) -> int | None:
        with suppress(DiscoError):
            return people_in(text)
        return None

    main = max(texts, key=lambda text: (bool(count(text)), len(text)))
    if not (people := count(main)):
        return main if len(set(texts.values())) == 1 else None
    return main if all((count(text) or count(f"{main}. {text}")) == people for text in texts) else None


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
    negative = node.links.get("negative")  # a guider with two conditions may be given it as one of them
    return [link for field, link in node.links.items() if _CONDITIONING.fullmatch(field) and link != negative]


def _pixel_inputs(node: Node, slot: int) -> list[Link]:
    """The ways by which a loaded image's people can reach the result. A ControlNet's hint only guides it."""
    carried = [link for field, link in node.links.items() if _PIXELS.fullmatch(field) and "ControlNet" not in node.kind]
    return carried + _positive_inputs(node)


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
        yield _text(graph, name, field, budget=iter(range(_MOST_TEXT_NODES))).split(_END_OF_PREAMBLE)[-1].strip()


def _text(graph: Graph, name: str, field: str, budget: Iterator[int]) -> str:
    """A text input: typed in, or put together by ComfyUI's own constants, switches and concatenations."""
    node = graph[name]
    text = node.values.get(field)
    if field in node.links and next(budget, None) is not None:
        name = node.links[field].node
        if graph[name].kind in _TEXT_PASSERS:
            text = _text(graph, name, _TEXT_PASSERS[graph[name].kind], budget)
        elif graph[name].kind == "ComfySwitchNode" and isinstance(switch := _switch(graph, graph[name]), bool):
            text = _text(graph, name, "on_true" if switch else "on_false", budget)
        elif graph[name].kind == "StringConcatenate":
            text = "".join(_text(graph, name, part, budget) for part in ("string_a", "delimiter", "string_b"))
    if not isinstance(text, str):
        raise _unreadable(graph, name)
    if len(text) > LONGEST_PROMPT:
        raise DiscoError(f"Its prompt is longer than the limit of {LONGEST_PROMPT:,} characters.")
    return text


def _switch(graph: Graph, node: Node) -> Any:
    source = graph[node.links["switch"].node] if "switch" in node.links else None
    return source.values.get("value") if source and source.kind == "PrimitiveBoolean" else node.values.get("switch")


def _unreadable(graph: Graph, name: str) -> DiscoError:
    maker = printable(f"{name:.20} ({graph[name].kind:.60})")
    return DiscoError(f"Its prompt comes from node {maker}, whose result the ComfyUI graph does not hold.")
