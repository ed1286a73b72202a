import json
import re
import uuid

import pytest
import torch
from playwright.sync_api import expect
from support.comfy import ComfyError, Graph
from support.comfy_browser import frontend
from support.comfy_faces import as_image, detecting
from support.comfy_picking import results_of, row

pytestmark = pytest.mark.comfy


@pytest.fixture
def name():
    return uuid.uuid4().hex


def banking(host, *batches, **settings):
    graph = Graph()
    faces = detecting(host, graph, *batches, mode="paper").out("faces")
    return graph, graph.add("DisCoIdentityBank", faces=faces, **settings)


def banked(host, *batches, **settings):
    return results_of(host, *banking(host, *batches, **settings))


def test_face_blank_face_as_a_batch_equals_its_pictures_one_by_one(host, name):
    image = as_image(row(0, 1), row(), row(2, 1))
    together, apart = banked(host, image, name=name), [banked(host, one[None], name=f"{name}-2") for one in image]
    assert together["is_new"] == [each["is_new"][0] for each in apart] == [True, False, False]
    assert together["max_similarity"] == pytest.approx([each["max_similarity"][0] for each in apart], abs=1e-5)
    assert torch.equal(torch.cat(together["new_images"]), image[:1]) and apart[2]["new_images"] is None
    assert together["size"] == [2] and "Picture 3: Face 2 was used in picture" in together["report"][0]


def test_an_unchanged_graph_sees_the_current_bank(host, name):
    graph, node = banking(host, as_image(row(0)), name=name)
    assert [results_of(host, graph, node)["is_new"] for _ in range(2)] == [[True], [True]]
    (file := host.base / "user" / "disco" / "banks" / f"bank-{name}.sqlite").unlink()
    assert "Added 1, as picture" in results_of(host, graph, node)["report"][0] and file.exists()


def test_clones_within_a_picture_and_a_picture_twice_in_a_batch_are_not_let_through(host, name):
    result = banked(host, as_image(row(0, 0), row(1, 2), row(1, 2)), name=name)
    assert (result["is_new"], result["size"]) == ([False, True, False], [2])


@pytest.mark.browser
def test_the_node_shows_the_earlier_picture_and_its_dialog_forgets_and_erases(host, name):
    banked(host, as_image(row(0, 1), row(2, 3), row(4, 5)), name=name)
    graph, node = banking(host, as_image(row(6, 3)), name=name)
    (page,) = json.loads(host.run(graph)[node.id]["disco_panel"][0])["pages"]
    id = page["titles"][0].split()[-1]
    assert page["before"] and id in page["verdict"]
    with frontend(host) as browser:
        saved = browser.page.evaluate(
            """name => {
                const node = LiteGraph.createNode("DisCoIdentityBank");
                app.graph.add(node);
                node.widgets[0].value = name;
                node.widgets.find(widget => widget.type === "button").callback();
                return node.serialize().widgets_values;
            }""",
            name,
        )
        assert saved == [name, "new pictures", 0, ""]
        dialog = browser.page.locator(".disco-bank")
        expect(dialog.locator("img")).to_have_count(3)
        dialog.locator("figure", has_text=id).get_by_text("Forget").click()
        expect(dialog).to_contain_text("4 faces in 2 pictures")
        assert banked(host, as_image(row(6, 3)), name=name, remember="nothing")["is_new"] == [True]
        browser.page.once("dialog", lambda question: question.accept())
        dialog.get_by_text("Erase the bank").click()
        expect(dialog).to_contain_text("0 faces in 0 pictures")


def test_a_picture_is_not_flagged_against_its_own_saved_file(host, name):
    graph, _ = banking(host, image := (as_image(row(0)) + 0.7 / 255).clamp(max=1), name=name)
    save = graph.add("SaveImage", images=host.send(graph, image), filename_prefix=name)
    file = host.run(graph)[save.id]["images"][0]["filename"]
    graph = Graph()
    loaded = host.values(graph, image=graph.add("LoadImage", image=f"{file} [output]").out())["image"]
    result = banked(host, *loaded, name=name)
    assert (result["is_new"], result["size"]) == ([True], [1])


def test_clearing_takes_the_code_from_the_error_and_happens_once(host, name):
    banked(host, as_image(row(0, 1)), name=name)
    with pytest.raises(ComfyError, match="To clear this bank") as refusal:
        banked(host, as_image(row()), name=name, clear="yes")
    code = re.search(r"type (\w+) into", str(refusal.value))[1]
    assert [banked(host, as_image(row(player)), name=name, clear=code)["size"] for player in (0, 1)] == [[1], [2]]


def test_a_name_cannot_leave_the_folder(host):
    with pytest.raises(ComfyError, match="DiscoError: A bank's name"):
        banked(host, as_image(row()), name="../../elsewhere")
    assert not list(host.base.glob("**/*elsewhere*.sqlite"))
