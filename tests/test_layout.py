"""The import rules: nodes/ -> disco_core <- training/."""

import ast
import os
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from support.assets import ROOT

HOST = {"comfy", "comfy_api", "comfy_extras", "folder_paths", "server"}
PACK = "pack"  # stands for the name that ComfyUI imports this folder under


def sources(folder):
    return sorted((ROOT / folder).rglob("*.py"))


def syntax(file):
    return ast.parse(file.read_text(encoding="utf-8"))


def imports(file):
    """What a file imports anywhere: "torch" if absolute, "pack.disco_core" if relative."""
    package = ".".join([PACK, *file.parent.relative_to(ROOT).parts])
    names = []
    for node in ast.walk(syntax(file)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return {".".join(name.split(".")[: 2 if name.startswith(f"{PACK}.") else 1]) for name in names}


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        # In ComfyUI the pack's root is not on the path, so only relative imports reach disco_core.
        (
            "disco_core",
            {*HOST, "diffusers", "accelerate", "disco_core", "nodes", "training", "pack.nodes", "pack.training"},
        ),
        ("nodes", {"diffusers", "accelerate", "peft", "disco_core", "training", "pack.training"}),
        # Installed on its own, training has no parent package.
        ("training", {*HOST, "nodes", "pack.nodes", "pack.disco_core"}),
    ],
)
def test_imports_run_one_way(folder, forbidden):
    assert sources(folder)
    assert {file: found for file in sources(folder) if (found := imports(file) & forbidden)} == {}


def test_the_rules_see_relative_and_nested_imports():
    assert {"pack.disco_core", "pack.nodes", "folder_paths"} <= imports(ROOT / "nodes" / "lora.py")
    assert imports(ROOT / "__init__.py") == {"pack.nodes", "logging"}


def test_nothing_edits_the_import_path():
    files = [ROOT / "__init__.py", *sources("disco_core"), *sources("nodes"), *sources("training")]
    attributes = [(file, node) for file in files for node in ast.walk(syntax(file)) if isinstance(node, ast.Attribute)]
    assert [file for file, node in attributes if ast.unparse(node) == "sys.path"] == []


def test_the_entry_point_imports_nothing_until_it_is_called():
    assert not any(isinstance(node, ast.Import | ast.ImportFrom) for node in syntax(ROOT / "__init__.py").body)


def test_our_nodes_folder_does_not_shadow_comfyuis_nodes_module(tmp_path):
    """With an __init__.py it would, whenever the pack's root comes first on the path, and ComfyUI would not start."""
    (tmp_path / "nodes.py").write_text("print('ComfyUI')")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(tmp_path)])}
    assert (
        subprocess.check_output([sys.executable, "-c", "import nodes"], env=environment, cwd=ROOT).strip() == b"ComfyUI"
    )


def trainer_imports(file):
    """The folders and loose modules of training/ that a file imports anywhere."""
    package, names = ".".join(file.parent.relative_to(ROOT).parts), set()
    for node in ast.walk(syntax(file)):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names |= {f"{module}.{alias.name}" for alias in node.names}
    return {name.split(".")[1] for name in names if name.startswith("training.")}


def part_of(file):
    return file.relative_to(ROOT / "training").with_suffix("").parts[0]


def test_the_trainer_has_few_loose_modules_and_no_cycle_between_its_folders():
    assert len(list((ROOT / "training").glob("*.py"))) <= 5
    order = TopologicalSorter()
    for file in sources("training"):
        order.add(part_of(file), *trainer_imports(file) - {part_of(file)})
    assert next(order.static_order()) in ("__init__", "common")


@pytest.mark.parametrize(
    ("words", "owners"),
    [
        ({"adpo", "grpo", "sft"}, {"tasks"}),
        ({"mini", "mini-narrative", "mini-photo"}, {"mini", "scorers", "presets"}),
    ],
)
def test_only_their_owners_ask_for_an_algorithm_or_a_miniature(words, owners):
    asking = {
        file
        for file in sources("training")
        for test in ast.walk(syntax(file))
        if isinstance(test, ast.Compare | ast.MatchValue) and not owners & {part_of(file), file.stem}
        for node in ast.walk(test)
        if (isinstance(node, ast.Constant) and node.value in words) or getattr(node, "id", "").lower() in words
    }
    assert asking == set()
