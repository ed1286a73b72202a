"""A real ComfyUI server with this pack in it, driven over HTTP.

ComfyUI's top-level packages (nodes, utils, tests...) clash with ours, so it never runs in pytest's process.
"""

import asyncio
import atexit
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from functools import cache
from pathlib import Path

import aiohttp
import torch

from .assets import COMFYUI, FACE_PACK, PYTHON_310, ROOT, UNREADABLE

PACK_NAME = "ComfyUI-DisCo"
PATIENCE_SECONDS = 300
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # made once, since it reads every certificate


class ComfyError(Exception):
    """ComfyUI refused a graph, or a node raised."""


class Graph(dict):
    """A graph in ComfyUI's API format."""

    def add(self, class_type, **inputs):
        node = Node(str(max(map(int, filter(str.isdigit, self)), default=0) + 1))
        self[node.id] = {"class_type": class_type, "inputs": inputs}
        return node

    def of_type(self, class_type):
        return [Node(id) for id, node in self.items() if node["class_type"] == class_type]


class Node:
    """`node.out(1)` or `node.out("report")` is a wire from that output."""

    def __init__(self, id):
        self.id = id

    def out(self, output=0):
        return [self.id, output]


class Host:
    """A server on a free loopback port, with all its folders under `base`."""

    def __init__(self, base, python=(sys.executable,)):
        self.base = base
        self.log_file = base / "server.log"
        _furnish(base)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        options = ["--cpu", "--listen", "127.0.0.1", "--port", port, "--disable-api-nodes", "--disable-auto-launch"]
        options += ["--base-directory", base, "--database-url", "sqlite:///:memory:"]
        options += ["--extra-model-paths-config", base / "extra_model_paths.yaml"]
        environment = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(base / "hub")}
        with self.log_file.open("wb") as log:
            self.process = subprocess.Popen(
                [*python, COMFYUI / "main.py", *map(str, options)],
                cwd=base,
                env=os.environ | environment,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def close(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.base)

    @property
    def log(self):
        return self.log_file.read_text(encoding="utf-8", errors="replace")

    def fetch(self, route, body=None):
        """GET a route, or POST a body to it as JSON, and give the bytes of the answer."""
        request = urllib.request.Request(self.url + route, None if body is None else json.dumps(body).encode())
        try:
            with _DIRECT.open(request, timeout=PATIENCE_SECONDS) as response:
                return response.read()
        except urllib.error.HTTPError as error:
            raise ComfyError(f"{route}: {error.code} {error.read().decode()}") from None

    def json(self, route, body=None):
        return json.loads(self.fetch(route, body))

    def wait_for(self, answer):
        """Poll until `answer()` is true, and give it."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (value := answer()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.03)
        return value

    def wait_until_ready(self):
        self.wait_for(lambda: f"go to: {self.url}" in self.log)
        assert "IMPORT FAILED" not in self.log, self.log

    def schema(self, class_type):
        return self.json(f"/object_info/{class_type}")[class_type]

    def run(self, graph):
        """Run a graph, and give what each output node showed, by node id. Inputs left out take their defaults."""
        queued = self.json("/prompt", {"prompt": {id: self.complete(node, graph) for id, node in graph.items()}})
        if queued["node_errors"]:  # ComfyUI would run the other outputs and report success
            raise ComfyError(json.dumps(queued["node_errors"]))
        (record,) = self.wait_for(lambda: self.json(f"/history/{queued['prompt_id']}")).values()
        for event, details in record["status"]["messages"]:
            if event == "execution_error":
                raise ComfyError(f"{details['node_type']}: {details['exception_type']}: {details['exception_message']}")
        assert record["status"]["completed"], record["status"]
        return record["outputs"]

    def values(self, graph, **wires):
        """Run a graph, and give the Comfy list that travelled on each named wire."""
        graph = Graph(graph)
        taps = {name: graph.add("StandInRecord", value=wire, file=uuid.uuid4().hex) for name, wire in wires.items()}
        self.run(graph)
        return {name: torch.load(self.base / "output" / graph[tap.id]["inputs"]["file"]) for name, tap in taps.items()}

    def watch(self, work, cancel_at=None):
        """Give the result of `work()`, and the events sent meanwhile. Cancel at the status that starts with this."""

        async def listen():
            events = []
            async with aiohttp.ClientSession() as session, session.ws_connect(f"{self.url}/ws") as socket:
                running = asyncio.create_task(asyncio.to_thread(work))
                while True:
                    try:
                        message = await socket.receive(timeout=0.1)
                    except TimeoutError:
                        if running.done():
                            return running.result(), events
                        continue
                    events += [message.json()] if message.type == aiohttp.WSMsgType.TEXT else []
                    if cancel_at and events[-1]["data"].get("text", "").startswith(cancel_at):
                        await session.post(f"{self.url}/interrupt")

        return asyncio.run(listen())

    def send(self, graph, *values):
        """A wire that carries these tensors or plain values, as a Comfy list."""
        file = uuid.uuid4().hex
        torch.save(values, self.base / "input" / file)
        return graph.add("StandInValues", file=file).out()

    def install(self, folder, source):
        """Copy a file or folder under models/FOLDER, and give the name that menus list it by."""
        name = f"{uuid.uuid4().hex[:8]}-{source.name}"
        (shutil.copytree if source.is_dir() else shutil.copy)(source, self.base / "models" / folder / name)
        return name

    def complete(self, node, graph):
        """The node, with defaults for the inputs left out."""
        inputs = {}
        for name, specification in self.schema(node["class_type"])["input"]["required"].items():
            options = specification[1] if len(specification) > 1 else {}
            options = {"options": specification[0]} | options if isinstance(specification[0], list) else options
            if "default" in options or options.get("options"):
                inputs[name] = options["default"] if "default" in options else options["options"][0]
        for name, value in node["inputs"].items():
            if isinstance(value, list) and isinstance(value[1], str):
                value = [value[0], self.schema(graph[value[0]]["class_type"])["output_name"].index(value[1])]
            inputs[name] = value
        return node | {"inputs": inputs}


@cache
def shared_host():
    """The server of this pytest run, in its Python, with the frontend that ComfyUI pins."""
    return _started(sys.executable)


@cache
def bare_host():
    """A server on the oldest Python, torch and transformers that ComfyUI supports, with the newest frontend.

    It has only ComfyUI's requirements and the pack's.
    """
    return _started(PYTHON_310)


def _started(python):
    host = Host(Path(tempfile.mkdtemp(prefix="comfy-")), [python])
    atexit.register(host.close)
    host.wait_until_ready()
    return host


def _furnish(base):
    for folder in ("custom_nodes", "input", "output", "models/loras", "models/diffusion_models"):
        (base / folder).mkdir(parents=True)
    (base / "custom_nodes" / PACK_NAME).symlink_to(ROOT)
    (base / "custom_nodes" / "stand_ins").symlink_to(Path(__file__).with_name("comfy_stand_ins"))
    shutil.copytree(FACE_PACK, base / "models" / "insightface" / "models" / FACE_PACK.name)
    extra = {
        "elsewhere": {"base_path": str(base / "elsewhere"), "insightface": "insightface"},
        "preferred": {"base_path": str(base / "preferred"), "is_default": True, "hps": "hps"},
        "unreadable": {"base_path": str(UNREADABLE), "insightface": "insightface", "disco_critics": "critics"},
    }
    (base / "extra_model_paths.yaml").write_text(json.dumps(extra), encoding="utf-8")
