import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disco_core.errors import DiscoError
from training.evaluate.score.comfy_prompt import positive_prompt

pytestmark = pytest.mark.evaluation

GOOD, BAD = "Three men on a pier", "two women, blurry"


def node(kind, **inputs):
    return {"class_type": kind, "inputs": inputs}


def to(name, slot=0):
    return [name, slot]


def encoder(text):
    return node("CLIPTextEncode", text=text, clip=to("model", 1))


def sampler(positive="good", **more):
    return node("KSampler", **{"model": to("model"), "positive": to(positive), "negative": to("bad")} | more)


def saver(source="sampler", prefix="ComfyUI"):
    return node("SaveImage", images=to(source), filename_prefix=prefix)


def read(file="ComfyUI_00001_.png", **changes):
    graph = {"bad": encoder(BAD), "good": encoder(GOOD), "model": node("Loader"), "sampler": sampler(), "save": saver()}
    return positive_prompt(json.dumps(graph | changes), file)


CONTROL = node("ControlNetApplyAdvanced", positive=to("good"), negative=to("bad"))
SECOND = {"other": encoder("Five cooks"), "sampler2": sampler("other"), "save2": saver("sampler2", "runs/second")}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"unused": encoder("Nine cats"), "idle": sampler("unused")},
        {"control": CONTROL, "sampler": sampler("control", negative=to("control", 1))},
        {
            "guidance": node("FluxGuidance", conditioning=to("good")),
            "guider": node("BasicGuider", conditioning=to("guidance")),
            "sampler": node("SamplerCustomAdvanced", guider=to("guider")),
        },
        {"good": node("CLIPTextEncodeFlux", clip=to("model", 1), clip_l="", t5xxl=GOOD)},
        {"first": sampler(), "sampler": sampler(latent_image=to("first"))},
        {
            "count": node("PrimitiveString", value="Three men"),
            "joined": node("StringConcatenate", string_a=to("count"), string_b="on a pier", delimiter=" "),
            "good": encoder(to("joined")),
        },
        SECOND,
        {"good": node("CLIPTextEncodeSDXL", clip=to("model", 1), text_l="photo, 35mm", text_g=GOOD)},
        {"short": encoder("Three men"), "first": sampler(), "sampler": sampler("short", latent_image=to("first"))},
        {"sampler": node("DualCFGGuider", cond1=to("good"), cond2=to("bad"), negative=to("bad"))},
        {"good": encoder(f"You are an assistant. <Prompt Start> {GOOD}")},
        {
            "flag": node("PrimitiveBoolean", value=True),
            "switch": node("ComfySwitchNode", switch=to("flag"), on_true=GOOD, on_false=BAD),
            "good": encoder(to("switch")),
        },
        {
            "one": encoder("1girl"),
            "detail": node("FaceDetailer", image=to("sampler"), positive=to("one")),
            "save": saver("detail"),
        },
        {
            "pose": node("LoadImage"),
            "control": node("ControlNetApplyAdvanced", positive=to("good"), negative=to("bad"), image=to("pose")),
            "sampler": sampler("control"),
        },
    ],
)
def test_the_graph_leads_to_the_positive_prompt(changes):
    assert read(**changes) == GOOD


def test_the_file_s_name_says_which_branch_saved_it():
    assert read("second_00012_.png", **SECOND) == "Five cooks"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (SECOND | {"file": "renamed.png"}, f'2 positive prompts.*"{GOOD}" in node good; "Five cooks" in node other'),
        (SECOND | {"sampler": sampler(latent_image=to("sampler2"))}, "2 positive prompts"),
        ({"llm": node("Rewriter", text=GOOD), "good": encoder(to("llm"))}, r"node llm \(Rewriter\)"),
        ({"good": node("WildcardEncode", wildcard_text=GOOD, clip=to("model"))}, r"node good \(WildcardEncode\)"),
        ({"zero": node("ConditioningZeroOut", conditioning=to("good")), "sampler": sampler("zero")}, "no positive"),
        ({"loop": node("PrimitiveString", value=to("loop")), "good": encoder(to("loop"))}, "does not hold"),
        ({"good": encoder("a" * 10_001)}, "longer than the limit"),
        (
            {"file": "a.png", "good": node("CLIPTextEncodeSDXL", clip=to("model"), text_l="a crowd", text_g=GOOD)},
            "2 pos",
        ),
        (
            {
                "left": encoder("Three cooks"),
                "both": node("ConditioningCombine", conditioning_1=to("good"), conditioning_2=to("left")),
                "sampler": sampler("both"),
            },
            "2 positive prompts",
        ),
        ({"loaded": node("LoadImage"), "sampler": sampler(latent_image=to("loaded"))}, "an edit"),
        ({"good": 3}, "not a ComfyUI graph"),
    ],
)
def test_an_unclear_graph_is_named_and_not_guessed_at(changes, message):
    with pytest.raises(DiscoError, match=message):
        read(**changes)


NAMES = st.sampled_from(["good", "bad", "sampler", "save", "model"])
FIELDS = st.sampled_from(["positive", "negative", "conditioning", "text", "clip", "images", "value", "filename_prefix"])
VALUES = st.tuples(NAMES, st.integers(0, 1)) | st.sampled_from([GOOD, None, 3, [], {}, ["absent", 0]])
KINDS = st.sampled_from(["KSampler", "PrimitiveString", "StringConcatenate", "ConditioningZeroOut"])


@given(
    st.dictionaries(NAMES, st.builds(lambda kind, inputs: node(kind, **inputs), KINDS, st.dictionaries(FIELDS, VALUES)))
)
def test_any_graph_gives_one_of_its_texts_or_a_reason(changes):
    try:
        assert read(**changes) in (GOOD, BAD)
    except DiscoError as doubt:
        assert str(doubt).startswith("It")
