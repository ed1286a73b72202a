"""What the Identity Bank's dialog asks of the server. No workflow can do this, so none that is shared can erase."""

import asyncio
import base64
from typing import Any

from aiohttp import web

from ..disco_core.bank import holdings, store
from ..disco_core.errors import DiscoError
from .bank import bank_file

PAGE = 60


async def manage(request: web.Request) -> web.Response:
    if request.content_type != "application/json":  # which another site's page cannot send unasked
        raise web.HTTPUnsupportedMediaType
    try:
        return web.json_response(await asyncio.to_thread(_answer, **await request.json()))
    except (DiscoError, AttributeError, OverflowError, TypeError, ValueError) as error:
        return web.json_response({"error": str(error)}, status=400)


def _answer(name: str, skip: int = 0, forget: str | None = None, erase: bool = False) -> dict[str, Any]:
    if not (file := bank_file(name)).exists():
        return {"pictures": 0, "faces": 0, "page": PAGE, "shown": []}
    if forget is not None:
        holdings.forget(file, forget)
    if erase is True:
        store.erase(file)
    with store.transaction(file) as database:
        (pictures, faces), found = holdings.totals(database), holdings.listed(database, skip=int(skip), most=PAGE)
    shown = [{"id": each.id, "text": str(each), "jpeg": base64.b64encode(each.thumbnail).decode()} for each in found]
    return {"pictures": pictures, "faces": faces, "page": PAGE, "shown": shown}
