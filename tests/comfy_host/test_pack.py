import re

import pytest
from support.assets import ROOT, UNREADABLE
from support.comfy import PACK_NAME, ComfyError, Graph, bare_host, shared_host
from support.critic import tiny_critic

pytestmark = pytest.mark.comfy

SLOW_IMPORTS = ("onnxruntime", "onnx", "insightface", "diffusers", "peft", "accelerate", "matplotlib", "tyro")


@pytest.fixture(scope="module")
def schemas():
    everything = shared_host().json("/object_info")
    return {id: schema for id, schema in everything.items() if schema["python_module"] == f"custom_nodes.{PACK_NAME}"}


def test_every_node_in_the_source_is_registered(schemas):
    source = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "nodes").glob("*.py"))
    assert set(re.findall(r'node_id="(\w+)"', source)) == schemas.keys() >= {"DisCoLoraLoader"}
    assert {schema["category"] for schema in schemas.values()} == {"DisCo"}


def test_every_node_loads_on_the_oldest_python_that_comfyui_supports(schemas):
    bare = bare_host()
    assert bare.json("/system_stats")["system"]["python_version"].startswith("3.10.")
    assert bare.json("/object_info").keys() >= schemas.keys()


@pytest.mark.parametrize("name", ["disco_critics", "disco_critics/shut"])
def test_a_link_to_an_unreadable_folder_loses_no_node(name):
    link = bare_host().base / "models" / name
    link.parent.mkdir(exist_ok=True)
    aside = link.rename(link.with_name("aside")) if link.exists() else None
    link.symlink_to(UNREADABLE)
    try:
        assert "shut" not in bare_host().schema("DisCoCriticLoader")["input"]["required"]["critic_name"][1]["options"]
    finally:
        link.unlink()
        if aside:
            aside.rename(link)


def test_a_critic_names_the_transformers_that_it_needs():
    bare, graph = bare_host(), Graph()
    loader = graph.add("DisCoCriticLoader", critic_name=tiny_critic(bare.base / "models/disco_critics/old").name)
    with pytest.raises(ComfyError, match=r"needs transformers 4.56 or later, and this Python has 4.50.3"):
        bare.values(graph, critic=loader.out())


def test_every_socket_has_a_tooltip_and_a_line_of_help(host, schemas):
    for id, schema in schemas.items():
        inputs = schema["input"]["required"] | schema["input"].get("optional", {})
        page = host.fetch(f"/extensions/{PACK_NAME}/docs/{id}.md").decode()
        assert schema["description"] and all(schema["output_tooltips"]), id
        assert [name for name, (_, options) in inputs.items() if not options.get("tooltip")] == [], id
        assert [name for name in [*inputs, *schema["output_name"]] if f"`{name}`" not in page] == [], id


@pytest.mark.parametrize(("id", "choice"), [("DisCoFaceModelLoader", "pack"), ("DisCoLoraLoader", "lora_name")])
def test_the_licence_shows_where_a_model_is_chosen(schemas, id, choice):
    assert "non-commercial" in schemas[id]["input"]["required"][choice][1]["tooltip"]


def test_starting_loads_no_slow_library(host):
    at_start = set((host.base / "modules_at_start.txt").read_text(encoding="utf-8").split())
    assert any(name.endswith(".nodes.lora") for name in at_start)
    assert not at_start & set(SLOW_IMPORTS)


def test_no_node_needs_a_face_model_wired(schemas):
    assert [id for id, schema in schemas.items() if "face_model" in schema["input"]["required"]] == []
