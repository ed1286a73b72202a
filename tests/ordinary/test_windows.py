"""What can be checked of Windows from elsewhere."""

import ast
import gc
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.assets import FACE_PACK, ROOT
from support.fuzzing import PARSERS, sample

from disco_core.bank import store
from disco_core.faces.analyser import Analyser
from disco_core.faces.packs import find_pack, installed_packs
from disco_core.lora import read_lora

FORBIDDEN_NAME = re.compile(r'[<>:"\\|?*\x00-\x1f]|[ .]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)
POSIX_ONLY = re.compile(
    r"\b(import|from) (fcntl|grp|pty|pwd|resource|termios)\b|\bos\.(fork|get\w*id|killpg|symlink|uname)\b"
    r"|\bsignal\.SIG(?!INT|TERM)|\bsymlink_to\b|NamedTemporaryFile|[\"']/(dev|proc|tmp)\b"
)
SOURCES = sorted(file for folder in ("disco_core", "nodes") for file in (ROOT / folder).rglob("*.py"))


def held():
    """The files that this process has open or mapped, which Windows would let nobody replace or delete."""
    opened = [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
    return "\n".join([Path("/proc/self/maps").read_text(), *opened])


def test_the_pack_can_be_checked_out():
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, encoding="utf-8").split("\0")[:-1]
    assert [name for name in names if any(map(FORBIDDEN_NAME.search, name.split("/")))] == []
    assert [name for name in names if (ROOT / name).is_symlink() or len(name) > 100] == []
    assert len({name.casefold() for name in names}) == len(names)


def test_nothing_is_posix_only():
    assert {file: found[0] for file in SOURCES if (found := POSIX_ONLY.search(file.read_text("utf-8")))} == {}


def test_no_text_file_takes_the_systems_encoding():
    trees = (ast.parse(file.read_text("utf-8")) for file in SOURCES)
    calls = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    opens = re.compile(r"open|.*\.(read_text|write_text)|(?!Image\.).*\.open")
    opening = [ast.unparse(call) for call in calls if opens.fullmatch(ast.unparse(call.func))]
    assert opening and [call for call in opening if not re.search(r"encoding=|'[rwax]\+?b'", call)] == []


@pytest.mark.parametrize("name", ["CON", "nul", "com1 "])
def test_a_bank_may_have_a_reserved_name(tmp_path, name):
    assert not FORBIDDEN_NAME.search(store.bank_file(tmp_path, name).name)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_no_file_is_held_once_it_is_read(tmp_path, request):
    gc.disable()  # or a collection might happen to let go of one
    request.addfinalizer(gc.enable)
    (lora := tmp_path / "lora.safetensors").write_bytes(sample(lora))
    sample(bank := tmp_path / "bank.sqlite")
    PARSERS[bank.name][0](bank)
    pack = find_pack(str(shutil.copytree(FACE_PACK, tmp_path / "pack")))
    in_use = [read_lora(lora), Analyser(pack, "torch", "cpu"), Analyser(pack, "onnxruntime", "cpu")]
    assert all(in_use) and str(tmp_path) not in held()
    os.truncate(pack.embedder, 1000)  # a download would now replace it
    assert "pack" not in installed_packs([tmp_path]) and str(tmp_path) not in held()


def test_a_command_can_print_any_path_through_a_narrow_encoding():
    script = "from training.common.cli import plain_errors\nwith plain_errors(): print('Report: \\u540d')"
    narrow = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=narrow).strip() == rb"Report: \u540d"
