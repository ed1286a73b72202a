"""What the templates in workflows/ need from the server: their sample images, and their order."""

import json
import logging
import shutil
from pathlib import Path

import folder_paths
from aiohttp import web
from aiohttp.typedefs import Handler

logger = logging.getLogger(__name__)

FOLDER = Path(__file__).parents[1] / "workflows"
LEADERS = [f"Distinct people ({model})" for model in ("Z-Image Turbo", "Krea 2", "FLUX.2 klein", "FLUX.1")]

_LISTS = ("/workflow_templates", "/api/workflow_templates")


def install(app: web.Application) -> None:
    app.middlewares.append(_in_order)
    # Load Image reads from temp too, which ComfyUI empties itself, so nothing lands among the user's own inputs.
    samples = Path(folder_paths.get_temp_directory(), "disco")
    try:
        samples.mkdir(parents=True, exist_ok=True)
        for file in (FOLDER / "samples").glob("*.jpg"):
            shutil.copyfile(file, samples / file.name)
    except OSError as error:
        logger.warning("DisCo's templates will open without their sample images: %s", error)


@web.middleware
async def _in_order(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Sort this pack's templates, which ComfyUI lists in whatever order the disk holds them."""
    response = await handler(request)
    if request.path in _LISTS and isinstance(response, web.Response) and response.status == 200:
        packs = json.loads(response.text or "{}")
        packs.get(FOLDER.parent.name, []).sort(key=lambda name: ([*LEADERS, name].index(name), name))
        response.text = json.dumps(packs)
    return response
