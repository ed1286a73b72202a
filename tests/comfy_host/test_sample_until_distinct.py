import pytest
import torch
from support.comfy import ComfyError, Graph
from support.comfy_faces import as_image
from support.comfy_picking import face_model, family, painter, results_of, row

pytestmark = pytest.mark.comfy


def sampler_inputs(host, graph, model, latent, **settings):
    text = graph.add("CLIPTextEncode", clip=graph.add("StandInClip").out(), text="Two friends").out()
    wires = {"model": model, "positive": text, "negative": text, "latent_image": host.send(graph, {"samples": latent})}
    return wires | {"steps": 2, "cfg": 1.0, "sampler_name": "euler", "scheduler": "simple"} | settings


def retrying(graph, vae, inputs, **settings):
    settings = {"people": 2} | settings
    return graph.add("DisCoSampleUntilDistinct", vae=vae, face_model=face_model(graph), **inputs, **settings)


def painted(host, *paintings, **settings):
    graph = Graph()
    models = painter(host, graph, *paintings)
    inputs = sampler_inputs(host, graph, models["model"], torch.ones_like(paintings[0]).movedim(3, 1))
    return results_of(host, graph, retrying(graph, models["vae"], inputs, **settings))


def test_face_blank_face_each_keep_their_own_best_try(host):
    first, second = as_image(row(0, 1), row(), row(2)), as_image(row(3, 4), row(), row(2, 2))
    result = painted(host, first, second, seed=7, max_tries=2)
    assert (result["passed"], result["tries"]) == ([True, False, False], [1, 1, 2])
    assert result["seed"][:2] == [7, 7] and result["seed"][2] != 7
    assert torch.equal(result["image"][0], torch.stack([first[0], first[1], second[2]]))
    assert torch.equal(result["latent"][0]["samples"].movedim(1, 3), result["image"][0])
    alone = painted(host, first[2:], second[2:], seed=7, max_tries=2)
    assert alone["seed"] == result["seed"][2:] and torch.equal(alone["image"][0], result["image"][0][2:])


def test_a_failure_is_said_plainly_and_can_be_blocked(host):
    tries = [as_image(row(0, 1), row(2, 2))] * 2
    result = painted(host, *tries, max_tries=2, if_none_pass="block")
    assert result["passed"] == [True, False] and torch.equal(result["image"][0], tries[0][:1])
    assert "None of 2 tries passed" in result["report"][0]
    assert painted(host, tries[0][1:], max_tries=1, if_none_pass="block")["image"] is None
    assert painted(host, as_image(row(0, 1, 2)), people=-1)["passed"] == [True]


def test_running_out_of_memory_keeps_the_finished_tries(host):
    graph = Graph()
    models = family(host, graph, "sd")
    model = graph.add("StandInSpy", model=models["model"], file="oom-2").out()
    vae = graph.add("StandInShowing", vae=models["vae"], paintings=host.send(graph, [as_image(row(0))])).out()
    result = results_of(host, graph, retrying(graph, vae, sampler_inputs(host, graph, model, torch.zeros(1, 4, 4, 12))))
    assert result["tries"] == [1] and "try 2 ran out of memory" in result["report"][0]


@pytest.mark.parametrize(
    ("name", "batch", "settings"),
    [
        ("flux", 1, {"seed": 2**64 - 1}),
        ("sd", 2, {"seed": 1, "cfg": 6.0, "sampler_name": "euler_ancestral"}),
        ("wan", 2, {"seed": 2}),
    ],
)
def test_the_stock_sampler_reproduces_a_later_try_bit_for_bit(host, name, batch, settings):
    graph = Graph()
    models = family(host, graph, name)
    inputs = sampler_inputs(host, graph, models["model"], torch.zeros(batch, 4, 4, 12), **settings)
    # Random models draw no faces, so the second try is shown as one that passes.
    shown = host.send(graph, [as_image(*[row(*players)] * batch) for players in ([0], [0, 1])])
    ours = retrying(graph, graph.add("StandInShowing", vae=models["vae"], paintings=shown).out(), inputs)
    stock = graph.add("KSampler", **inputs | {"seed": ours.out("seed")})
    result = host.values(graph, seed=ours.out("seed"), ours=ours.out("latent"), stock=stock.out())
    assert settings["seed"] != result["seed"][0] < 2**50
    assert result["ours"][0].keys() == result["stock"][0].keys()
    assert torch.equal(result["ours"][0]["samples"], result["stock"][0]["samples"])
    assert result["ours"][0]["samples"].shape[1:-2] == {"flux": (16,), "sd": (4,), "wan": (16, 1)}[name]
    assert result["ours"][0]["samples"].std() > 0


@pytest.mark.parametrize(
    ("frames", "settings", "message"), [(2, {}, "holds a video"), (1, {"people": 0}, "Set people")]
)
def test_what_cannot_be_judged_raises(host, frames, settings, message):
    graph = Graph()
    models = family(host, graph, "wan")
    inputs = sampler_inputs(host, graph, models["model"], torch.zeros(1, 16, frames, 4, 4))
    with pytest.raises(ComfyError, match=f"DiscoError: .*{message}"):
        results_of(host, graph, retrying(graph, models["vae"], inputs, **settings))


def test_each_try_reports_progress_and_cancel_ends_the_run(host):
    graph = Graph()
    models = family(host, graph, "sd")
    inputs = sampler_inputs(host, graph, models["model"], torch.zeros(1, 4, 2, 16), steps=3)
    vae = graph.add("StandInShowing", vae=models["vae"], paintings=host.send(graph, [as_image(row(0))])).out()
    node = retrying(graph, vae, inputs, max_tries=100)

    with pytest.raises(AssertionError, match="execution_interrupted"):
        host.watch(lambda: results_of(host, graph, node), cancel_at="Try 2 of 100")
