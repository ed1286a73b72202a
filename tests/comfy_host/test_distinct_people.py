"""Distinct People in many kinds of graph. Random models draw no faces, so their VAE is made to show some."""

import json
import uuid

import pytest
import torch
from support.assets import COMFYUI
from support.comfy import ComfyError, Graph
from support.comfy_faces import as_image
from support.comfy_picking import face_model, family, pages_in, row
from support.comfy_workflows import api_graph

pytestmark = pytest.mark.comfy

CLONES, CURED, ALONE, NOBODY = (as_image(row(*players)) for players in ([1, 1], [1, 2], [1], []))
SHAPE = (1, 4, 12, 30)


class Rig:
    """A graph with the node on a model whose calls are kept."""

    def __init__(self, host, *shown, name="sd", file=None, **settings):
        self.host, self.graph, self.file = host, Graph(), file or uuid.uuid4().hex
        models = family(host, self.graph, name)
        self.plain, self.vae = models["model"], models["vae"]
        inputs = {
            "model": self.graph.add("StandInSpy", model=self.plain, file=self.file).out(),
            "vae": self.graph.add("StandInShowing", vae=self.vae, paintings=host.send(self.graph, shown)).out(),
            "face_model": face_model(self.graph),
        }
        self.model = self.graph.add("DisCoDistinctPeople", **inputs, **{"people": 2} | settings).out()
        self.text = self.graph.add("CLIPTextEncode", clip=self.graph.add("StandInClip").out(), text="Two").out()

    def sampler(self, model, latent=None, kind="KSampler", **settings):
        latent = (
            latent
            if isinstance(latent, list)
            else self.host.send(self.graph, latent or {"samples": torch.zeros(SHAPE)})
        )
        wires = {"model": model, "positive": self.text, "negative": self.text, "latent_image": latent}
        return self.graph.add(kind, **wires | {"steps": 4, "cfg": 1.0, "scheduler": "simple"} | settings).out()

    def run(self, latent=None, **settings):
        """Give the latents with the node and without it."""
        wires = {
            "ours": self.sampler(self.model, latent, **settings),
            "plain": self.sampler(self.plain, latent, **settings),
        }
        values, self.events = self.host.watch(lambda: self.host.values(self.graph, **wires))
        return [values[name][0]["samples"] for name in wires]

    @property
    def page(self):
        return pages_in(self.events)[0]

    @property
    def statuses(self):
        return [event["data"]["text"] for event in self.events if event["type"] == "disco.status"]

    @property
    def calls(self):
        file = self.host.base / "output" / self.file
        return torch.load(file) if file.exists() else []


def changed_halves(ours, plain):
    return [bool(half.any()) for half in (ours != plain).chunk(2, dim=-1)]


@pytest.mark.parametrize(("shown", "outcome"), [(CURED, "passed"), (NOBODY, "unjudged")])
def test_what_passes_or_cannot_be_judged_is_the_plain_result_at_no_further_pass(host, shown, outcome):
    rig = Rig(host, shown)
    assert torch.equal(*rig.run(sampler_name="euler_ancestral", cfg=5.0))
    assert len(rig.calls) == 4 and rig.page["outcome"] == outcome and "untouched" in rig.page["verdict"]


@pytest.mark.parametrize(("name", "sampler"), [("sd", "dpmpp_2m_sde"), ("flux", "euler"), ("wan", "uni_pc")])
def test_it_redraws_one_face_in_any_latent_and_a_seed_repeats_it(host, name, sampler):
    settings = {"sampler_name": sampler, "seed": 2**64 - 1}
    ours, plain = (rig := Rig(host, CLONES, CURED, name=name)).run(**settings)
    if sampler.endswith("sde"):  # the one that draws noise of its own at each step
        assert torch.equal(ours, Rig(host, CLONES, CURED, name=name).run(**settings)[0])
    assert ours.shape[1:-2] == {"sd": (4,), "flux": (16,), "wan": (16, 1)}[name]
    assert changed_halves(ours, plain) == [False, True] and rig.page["redrawn"] == [1]
    assert (
        rig.page["before"]["remarks"] == ["like 2", "like 1"] and "Round 1: redrawing faces 1 and 2" in rig.statuses[1]
    )
    if sampler == "euler":  # a distilled model gets no sigma but its own
        assert {call["sigma"] for call in rig.calls[4:]} < {call["sigma"] for call in rig.calls[:4]}


@pytest.mark.parametrize("shown", [CLONES, ALONE])
def test_the_effort_is_bounded_and_a_failure_is_the_first_try_and_says_so(host, shown):
    rig = Rig(host, shown, max_effort=2.0)
    assert torch.equal(*rig.run()) and 8 < len(rig.calls) <= 12
    assert rig.page["outcome"] == "failed" and "Raise max_effort" in rig.page["verdict"]


def test_a_copy_of_a_cached_node_reports_to_its_own_panel(host):
    rig = Rig(host, torch.zeros(1, 32, 256, 3))
    host.run(rig.graph | {"98": {"class_type": "StandInDiscard", "inputs": {"value": rig.model}}})
    rig.graph["99"] = rig.graph.pop(rig.model[0])
    latent = rig.sampler(["99", 0], steps=1)
    _, events = host.watch(lambda: host.values(rig.graph, latent=latent))
    (told,) = (event["data"] for event in events if event["type"] == "disco.sampled")
    assert (told["node"], told["sampler"], told["client"]) == ("99", latent[0], None)


def test_a_wrong_count_takes_a_new_seed(host):
    rig = Rig(host, ALONE, CURED)
    assert changed_halves(*rig.run()) == [True, True] and "took a new seed" in rig.page["verdict"]


def test_a_second_pass_mends_faces_from_more_noise_but_keeps_its_scene(host):
    start, rig = {"samples": torch.ones(SHAPE)}, Rig(host, CLONES, CURED)
    assert changed_halves(*rig.run(start, denoise=0.3)) == [False, True]
    assert rig.calls[4]["sigma"] > 3 * rig.calls[0]["sigma"]
    rig = Rig(host, ALONE)
    assert torch.equal(*rig.run(start, denoise=0.3)) and "cannot change its head count" in rig.page["verdict"]


def test_leftover_noise_is_left_to_the_sampler_that_finishes(host):
    rig, split = (
        Rig(host, CLONES, CURED),
        {"kind": "KSamplerAdvanced", "end_at_step": 2, "return_with_leftover_noise": "enable"},
    )
    noisy, plain = rig.run(**split)
    assert torch.equal(noisy, plain) and "leaves noise" in rig.statuses[0]
    rig = Rig(host, CLONES, CURED)
    ending = {"kind": "KSamplerAdvanced", "start_at_step": 2, "add_noise": "disable"}
    assert changed_halves(*rig.run({"samples": noisy}, **ending)) == [False, True]


def test_under_a_mask_as_in_a_detailer_nothing_else_changes_and_no_count_is_checked(host):
    latent = {"samples": torch.ones(SHAPE), "noise_mask": (torch.arange(30) >= 15).float().expand(1, 1, 12, 30)}
    rig = Rig(host, CLONES, CURED, people=5)
    assert changed_halves(*rig.run(latent)) == [False, True] and rig.page["outcome"] == "passed"
    assert "redrawing face 2." in rig.statuses[1]


def test_each_image_of_a_batch_gets_its_own_text_and_control_hint(host):
    rig, levels = Rig(host, CURED, CLONES, CURED), torch.tensor([0.25, 0.75])
    rig.text = host.send(rig.graph, [[levels[:, None, None].expand(2, 8, 4096), {}]])
    hints = host.send(rig.graph, levels[:, None, None, None].expand(2, 8, 8, 3))
    control = rig.graph.add("StandInControlNet").out()
    rig.text = rig.graph.add("ControlNetApply", conditioning=rig.text, control_net=control, image=hints).out()
    latent = rig.sampler(rig.model, {"samples": torch.zeros(2, *SHAPE[1:])})
    host.values(rig.graph, latent=latent)
    assert {(call["shape"][0], call["text"], float(call["control"])) for call in rig.calls[4:]} == {(1, 0.75, 0.75)}


def test_running_out_of_memory_keeps_the_first_try(host):
    rig = Rig(host, CLONES, file="oom-4")
    assert torch.equal(*rig.run()) and "ran out of memory" in rig.page["verdict"]


@pytest.mark.parametrize(
    ("frames", "settings", "message"),
    [(2, {}, "holds a video"), (1, {"people": 0, "prompt": "A few friends"}, "not an exact number. Set people")],
)
def test_a_video_or_a_bad_head_count_is_refused_before_any_sampling(host, frames, settings, message):
    rig = Rig(host, CURED, name="wan", **settings)
    with pytest.raises(ComfyError, match=message):
        host.values(rig.graph, latent=rig.sampler(rig.model, {"samples": torch.zeros(1, 16, frames, 4, 4)}))
    assert rig.calls == []


def test_cancel_ends_it_within_the_round(host):
    rig = Rig(host, CLONES, max_effort=100.0)
    latent = rig.sampler(rig.model)
    with pytest.raises(AssertionError, match="execution_interrupted"):
        host.watch(lambda: host.values(rig.graph, latent=latent), cancel_at="Round 1:")
    assert len(rig.calls) <= 12


def blueprint(host, title):
    """The inside of one of ComfyUI's own text-to-image blueprints, as an API graph."""
    file = COMFYUI / "blueprints" / f"Text to Image ({title}).json"
    (inside,) = json.loads(file.read_bytes())["definitions"]["subgraphs"]
    links = {link["id"]: link for link in inside["links"] if link["origin_id"] > 0}
    for socket in (socket for node in inside["nodes"] for socket in node["inputs"]):
        socket["link"] = socket["link"] if socket["link"] in links else None
    return api_graph(
        host, inside | {"links": [[id, link["origin_id"], link["origin_slot"]] for id, link in links.items()]}
    )


@pytest.mark.parametrize(("title", "name"), [("Z-Image-Turbo", "z-image"), ("Flux.1 Dev", "flux")])
def test_comfyuis_own_blueprints_work_with_this_one_node_added(host, title, name):
    graph = blueprint(host, title)
    original = Graph(graph)
    models, clip = family(host, graph, name), graph.add("StandInClip").out()
    for kind, wire in {
        "UNETLoader": models["model"],
        "VAELoader": models["vae"],
        "CLIPLoader": clip,
        "DualCLIPLoader": clip,
    }.items():
        for loader in original.of_type(kind):
            graph[loader.id] = {"class_type": "StandInSame", "inputs": {"value": wire}}
    graph[graph.of_type("EmptySD3LatentImage")[0].id]["inputs"] |= {"width": 240, "height": 96}
    sampler = graph[graph.of_type("KSampler")[0].id]["inputs"]
    vae = graph.add("StandInShowing", vae=models["vae"], paintings=host.send(graph, [CLONES, CURED])).out()
    sampler["model"] = graph.add(
        "DisCoDistinctPeople", model=sampler["model"], vae=vae, face_model=face_model(graph), prompt="Two men"
    ).out()
    _, events = host.watch(lambda: host.values(graph, image=graph.of_type("VAEDecode")[0].out()))
    assert "It redrew face 2. That took" in pages_in(events)[0]["verdict"]
