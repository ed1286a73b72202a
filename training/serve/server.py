"""The reward server's routes, and who may use them."""

import asyncio
import hmac
import ipaddress
import socket
from collections.abc import AsyncIterator, Sequence
from typing import Any

import numpy as np
from aiohttp import web
from aiohttp.typedefs import Handler

from disco_core.aspects import AspectScorer, Scene
from disco_core.errors import DiscoError
from disco_core.quality import QualityScorer
from training.common.custom import CustomFunction

from . import wire
from .batcher import Batcher, Model, Scores

MAX_QUEUE = 128
UPLOAD_SECONDS = 60.0

# Requests whose client has gone are dropped unscored.
RUN_OPTIONS: dict[str, Any] = {"handler_cancellation": True, "access_log": None, "shutdown_timeout": 5}


def listen(host: str, port: int) -> socket.socket:
    """Claim the address. Doing so before the model loads shows a mistake at once, and lets early clients wait."""
    if not 0 <= port <= 65535:
        raise DiscoError(f"A port is a number from 0 to 65535, not {port}.")
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if wire.authorization() is None and not ipaddress.ip_address(address[0]).is_loopback:
            raise DiscoError(f"Other machines can reach {host}. Set {wire.TOKEN_VARIABLE} here and for the clients.")
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise DiscoError(f"Cannot listen on {host}, port {port}: {error}") from error


def create_app(scorer: QualityScorer, max_queue: int = MAX_QUEUE, weights: str | None = None) -> web.Application:
    def model(scenes: Sequence[Scene]) -> np.ndarray:
        return scorer([scene.picture for scene in scenes], [scene.prompt for scene in scenes])

    return _app(scorer.name, model, max_queue, weights)


def create_custom_app(scorer: CustomFunction, max_queue: int = MAX_QUEUE) -> web.Application:
    def model(scenes: Sequence[Scene]) -> np.ndarray:
        if len(faces := wire.faces_of(scenes)) < len(scenes):
            raise DiscoError(f"The reward {scorer.name} needs each picture's faces.")
        return scorer([scene.picture for scene in scenes], [scene.prompt for scene in scenes], faces)

    return _app(scorer.name, model, max_queue)


def create_critic_app(critic: AspectScorer, max_queue: int = MAX_QUEUE) -> web.Application:
    return _app(critic.id, critic, max_queue)


def _app(name: str, model: Model, max_queue: int, weights: str | None = None) -> web.Application:
    batcher = Batcher(model)
    authorization = wire.authorization()
    queued = 0

    @web.middleware
    async def require_token(request: web.Request, handler: Handler) -> web.StreamResponse:
        offered = request.headers.get("Authorization", "")
        if authorization and not (offered.isascii() and hmac.compare_digest(offered, authorization)):
            raise web.HTTPUnauthorized(text=f"Set {wire.TOKEN_VARIABLE} to this server's token.")
        return await handler(request)

    async def health(request: web.Request) -> web.Response:
        return web.json_response({"model": name, "queued": queued} | ({"weights": weights} if weights else {}))

    async def score(request: web.Request) -> web.Response:
        nonlocal queued
        if queued >= max_queue:
            raise web.HTTPServiceUnavailable(text=f"The queue is full, with {queued} requests.")
        queued += 1  # before the body is read, so that uploads count against memory too
        try:
            return web.json_response({"model": name, "scores": await _score(request, batcher)})
        finally:
            queued -= 1

    async def batching(app: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(batcher.run())
        yield
        task.cancel()

    app = web.Application(
        middlewares=[require_token], client_max_size=wire.MAX_BODY_BYTES, handler_args={"auto_decompress": False}
    )
    app.add_routes([web.get("/health", health), web.post("/score", score)])
    app.cleanup_ctx.append(batching)
    return app


async def _score(request: web.Request, batcher: Batcher) -> Scores:
    if request.content_length and request.content_length > wire.MAX_BODY_BYTES:
        raise web.HTTPRequestEntityTooLarge(wire.MAX_BODY_BYTES, request.content_length)
    try:
        async with asyncio.timeout(UPLOAD_SECONDS):  # wait_for can swallow the cancellation when a client hangs up
            scenes = wire.decode(await request.read())
    except TimeoutError as error:
        raise web.HTTPRequestTimeout(text=f"The body did not arrive in {UPLOAD_SECONDS:g} seconds.") from error
    except DiscoError as error:
        raise web.HTTPBadRequest(text=str(error)) from error
    try:
        return await batcher.score(scenes)
    except DiscoError as error:
        raise web.HTTPInternalServerError(text=str(error)) from error
