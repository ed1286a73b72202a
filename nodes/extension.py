"""Registers the nodes. This folder has no __init__.py, which would shadow ComfyUI's own nodes.py."""

from comfy_api.latest import ComfyExtension, io
from server import PromptServer

from . import (
    bank,
    bank_routes,
    count,
    critic,
    detect,
    distinct,
    diversity,
    duplicates,
    face_model,
    identity,
    lora,
    pick,
    quality,
    repair,
    retry,
    reward,
    set_metrics,
    templates,
)

# In menu order.
NODES: list[type[io.ComfyNode]] = [
    distinct.DisCoDistinctPeople,
    face_model.DisCoFaceModelLoader,
    detect.DisCoDetectFaces,
    diversity.DisCoDiversityScore,
    count.DisCoCountScore,
    quality.DisCoQualityModelLoader,
    quality.DisCoHPSScore,
    reward.DisCoReward,
    set_metrics.DisCoSetMetrics,
    identity.DisCoIdentityMatch,
    critic.DisCoCriticLoader,
    critic.DisCoCriticScore,
    pick.DisCoPickBest,
    retry.DisCoSampleUntilDistinct,
    repair.DisCoRepairDuplicates,
    duplicates.DisCoDuplicateDetector,
    bank.DisCoIdentityBank,
    lora.DisCoLoraLoader,
]


class DisCoExtension(ComfyExtension):
    async def on_load(self) -> None:
        PromptServer.instance.routes.post("/disco/bank")(bank_routes.manage)
        PromptServer.instance.add_on_prompt_handler(detect.note_wired_outputs)
        templates.install(PromptServer.instance.app)

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return NODES
