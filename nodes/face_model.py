import logging
from functools import cache
from pathlib import Path
from typing import get_args

import comfy.model_management
import comfy.utils
import torch
from comfy.model_patcher import ModelPatcher
from comfy.patcher_extension import CallbacksMP
from comfy_api.latest import io

from ..disco_core.devices import choose_device
from ..disco_core.errors import DiscoError
from ..disco_core.faces import Faces
from ..disco_core.faces.analyser import Analyser, Mode
from ..disco_core.faces.engines import EngineName
from ..disco_core.faces.packs import DEFAULT_PACK, KNOWN_PACKS, Pack, find_pack, installed_packs
from . import sockets
from .hosting import CPU, device_for, in_steps, model_roots

logger = logging.getLogger(__name__)

PICTURES_PER_STEP = 8  # between progress updates and chances to cancel


class DisCoFaceNetworks(torch.nn.ModuleList):
    """What ComfyUI loads and unloads, and names in its log. It is empty where ONNX sessions hold the weights."""


class FaceModel:
    """The value on a DISCO_FACE_MODEL wire: an analyser whose memory ComfyUI manages."""

    def __init__(self, pack: Pack, engine: EngineName, device: str) -> None:
        size = pack.detector.stat().st_size + pack.embedder.stat().st_size
        if (place := _device(device, size)).type != "cpu":  # an analyser opens its networks on the device at once
            comfy.model_management.free_memory(size + comfy.model_management.minimum_inference_memory(), place)
        self.analyser = analyser = Analyser(pack, engine, str(place))
        self.report = "Face pack {pack} ({detector}, {embedder}), run by {engine} on {device}.".format(
            **analyser.description
        )
        networks = DisCoFaceNetworks([] if analyser.module is None else [analyser.module])
        self.patcher = ModelPatcher(networks, place, CPU, size)
        # ComfyUI also detaches a model each time it is asked to load it again, but then not fully.
        self.patcher.add_callback(CallbacksMP.ON_DETACH, lambda _, fully: analyser.release() if fully else None)

    def measure(self, images: torch.Tensor, mode: Mode = "thorough", min_face_size: int = 0) -> list[Faces]:
        comfy.model_management.load_models_gpu([self.patcher], force_full_load=True)
        steps = in_steps(len(images), PICTURES_PER_STEP)
        return [faces for step in steps for faces in self.analyser(images[step], mode, min_face_size)]


class DisCoFaceModelLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoFaceModelLoader",
            display_name="DisCo Face Model Loader",
            category=sockets.CATEGORY,
            description="Loads a face pack: a face detector, and an embedder that tells people apart.",
            search_aliases=["insightface", "arcface", "yunet", "sface", "face analysis"],
            inputs=[
                io.Combo.Input(
                    "pack",
                    options=_pack_names(),
                    default=DEFAULT_PACK,
                    tooltip="A folder in models/insightface/models. A known pack is downloaded on first use. "
                    "opencv may be used commercially. The others are for non-commercial research only.",
                ),
                io.Combo.Input(
                    "engine",
                    options=list(get_args(EngineName)),
                    tooltip="What runs the networks. auto needs nothing installed, and always reaches the GPU.",
                ),
                io.Combo.Input(
                    "device",
                    options=["auto", "cpu", "cuda"],
                    tooltip="auto takes ComfyUI's GPU if it is a CUDA one. cuda raises rather than fall back.",
                ),
            ],
            outputs=[
                sockets.FACE_MODEL.Output("face_model", tooltip="For any node that has a face_model input."),
                sockets.report_output(),
            ],
        )

    @classmethod
    def execute(cls, pack: str, engine: EngineName, device: str) -> io.NodeOutput:
        # ComfyUI checks a menu's value only when it is typed in, and a shared workflow can wire any path here.
        if pack not in (names := _pack_names()):
            raise DiscoError(f"{pack} is not a face pack in ComfyUI's folders. Choose one of {', '.join(names)}.")
        face_model = _load(pack, engine, device)
        return io.NodeOutput(face_model, face_model.report)


@cache
def default_face_model() -> FaceModel:
    return _load(DEFAULT_PACK, "auto", "auto")


def _load(pack: str, engine: EngineName, device: str) -> FaceModel:
    progress = comfy.utils.ProgressBar(1)

    def show_download(done: int, total: int) -> None:
        comfy.model_management.throw_exception_if_processing_interrupted()
        progress.update_absolute(done, total or None)

    face_model = FaceModel(find_pack(pack, _pack_roots(), progress=show_download), engine, device)
    logger.info(face_model.report)
    return face_model


def _pack_roots() -> list[Path]:
    return [root for folder in model_roots("insightface") for root in (folder / "models", folder)]


def _pack_names() -> list[str]:
    return list(dict.fromkeys([*KNOWN_PACKS, *installed_packs(_pack_roots())]))


def _device(choice: str, size: int) -> torch.device:
    """ComfyUI's choice of GPU holds, and so does its --cpu."""
    host, reason = device_for(size)
    if choice == "cuda" and reason:
        raise DiscoError(f"The face model cannot run on cuda, because {reason}. Choose auto.")
    if choice in ("auto", "cuda") and host.type == "cuda":
        return host
    return choose_device("cpu" if choice == "auto" else choice)
