import shutil
import uuid

import pytest
import torch
from support.assets import FACE_PACK, OPENCV_PACK
from support.comfy import ComfyError, Graph, bare_host
from support.comfy_faces import as_image, detecting, outputs_of
from support.faces import group_picture

pytestmark = pytest.mark.comfy


def loaded(host, **settings):
    graph = Graph()
    loader = graph.add("DisCoFaceModelLoader", **{"pack": FACE_PACK.name} | settings)
    return host.values(graph, report=loader.out("report"))["report"][0]


def closest_pairs(host, engine):
    graph, image = Graph(), as_image(group_picture([0, 1, 0], 192, 480), group_picture([1, 2], 192, 480))
    faces = detecting(host, graph, image, engine=engine).out("faces")
    return outputs_of(host, graph, graph.add("DisCoDiversityScore", faces=faces))["max_similarity"]


def test_auto_reports_what_really_runs(host):
    assert loaded(host).endswith("run by onnxruntime on cpu.")


@pytest.mark.parametrize("engine", ["torch", "insightface"])
def test_the_engines_agree(host, engine):
    assert closest_pairs(host, engine) == pytest.approx(closest_pairs(host, "onnxruntime"), abs=0.01)


def test_cuda_never_falls_back_to_the_cpu(host):
    if torch.cuda.is_available():
        assert " on cuda" in loaded(host, device="cuda")
    else:
        with pytest.raises(ComfyError, match=r"no CUDA GPU.*Install"):
            loaded(host, device="cuda")


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("deep", "models/insightface/models/deep/deep"),
        ("extra", "elsewhere/insightface/models/extra"),
        ("flat", "elsewhere/insightface/flat"),
    ],
)
def test_packs_are_found_where_users_keep_them(host, name, place):
    shutil.copytree(FACE_PACK, host.base / place)
    assert loaded(host, pack=name).startswith(f"Face pack {name} ")


def test_comfyuis_own_folder_comes_before_one_that_is_not_the_default(host):
    shutil.copytree(FACE_PACK, host.base / "models/insightface/models/twice")
    shutil.copytree(OPENCV_PACK, host.base / "elsewhere/insightface/models/twice")
    assert "(scrfd" in loaded(host, pack="twice")


def test_a_wired_pack_cannot_leave_comfyuis_folders(host):
    graph = Graph()
    loader = graph.add("DisCoFaceModelLoader", pack=host.send(graph, str(FACE_PACK)))
    with pytest.raises(ComfyError, match="not a face pack in ComfyUI's folders"):
        host.values(graph, report=loader.out("report"))


def test_three_runs_load_once_and_the_host_can_unload(host):
    def sessions(detect):
        graph = Graph()
        model = graph.add("DisCoFaceModelLoader", pack=FACE_PACK.name, engine="onnxruntime", device="cpu").out()
        after = uuid.uuid4().hex
        if detect:
            after = graph.add("DisCoDetectFaces", face_model=model, image=host.send(graph, torch.zeros(1, 32, 256, 3)))
            after = after.out("bboxes")
        probe = graph.add("StandInFaceModelState", face_model=model, after=after)
        return host.values(graph, sessions=probe.out())["sessions"][0]

    first, *later = (sessions(detect=True) for _ in range(3))
    assert first and later == [first, first]
    host.fetch("/free", {"unload_models": True})
    host.wait_for(lambda: sessions(detect=False) is None)
    assert sessions(detect=True) not in (None, first)


def test_the_host_manages_the_torch_engine(host):
    graph = Graph()
    detect = detecting(host, graph, torch.zeros(1, 32, 256, 3), engine="torch")
    probe = graph.add("StandInHostState", after=detect.out("bboxes"))
    assert "DisCoFaceNetworks" in host.values(graph, state=probe.out())["state"][0]["loaded_models"]


def test_the_host_makes_room_before_the_networks_reach_the_gpu(host):
    graph = Graph()
    probe = graph.add("StandInFaceModelOnGpu", pack=FACE_PACK.name, device="auto", obstacle="")
    assert host.values(graph, steps=probe.out())["steps"] == [["make room", "open"]]


def test_cuda_is_refused_with_the_reason_where_the_host_cannot_use_it(host):
    graph = Graph()
    probe = graph.add("StandInFaceModelOnGpu", pack=FACE_PACK.name, device="cuda", obstacle="of --novram")
    with pytest.raises(ComfyError, match="cannot run on cuda, because of --novram"):
        host.values(graph, steps=probe.out())


def test_the_nodes_need_no_onnx_runtime(host):
    bare = bare_host()
    assert loaded(bare).endswith("run by torch on cpu.")
    assert closest_pairs(bare, "auto") == pytest.approx(closest_pairs(host, "onnxruntime"), abs=1e-3)
    with pytest.raises(ComfyError, match=r"onnxruntime engine is not usable.*torch engine"):
        loaded(bare, engine="onnxruntime")
