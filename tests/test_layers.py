import ast
import re
from pathlib import Path

import mmvisreason

ROOT = Path(mmvisreason.__file__).parent
LAYERS = [
    ["errors", "text"],
    ["upstream", "catalog", "files", "registry"],
    ["problems", "images"],
    ["weights", "ops", "coco", "launch"],
    ["knowledge", "config"],
    ["datasets", "flipping", "prepare"],
    ["visualization"],
    ["models"],
    ["engine", "evaluation"],
    ["tasks"],
    ["plan"],
    ["inference"],
    ["apis"],
    ["cli"],
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def test_imports_run_one_way():
    upward = []
    for path in ROOT.rglob("*.py"):
        own = path.relative_to(ROOT).parts[0].removesuffix(".py")
        if own.startswith(("__", ".")):
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("mmvisreason."):
                other = node.module.split(".")[1]
                if other != own and HEIGHT[other] >= HEIGHT[own]:
                    upward.append(f"{path.relative_to(ROOT)} imports {other}")
    assert upward == []


def test_no_method_imports_another():
    methods = {"acnet", "ivr", "vsram"}
    for method in methods:
        text = "".join(path.read_text() for path in (ROOT / "models" / method).rglob("*.py"))
        assert methods & set(re.findall(r"mmvisreason\.models\.(\w+)", text)) <= {method}


def test_only_the_tasks_know_the_families():
    """Elsewhere a model is reached through its task, or through what it declares."""
    families = {"BaseDetector", "BaseClassifier", "ImageClassifier", "RegionClassifier", "ACNet"}
    families |= {"VSRAM", "IVRRoIHead", "Detection", "Classification", "RegionClassification"}
    askers = []
    for path in ROOT.rglob("*.py"):
        if path.relative_to(ROOT).parts[0] not in ("tasks", "models", ".mim"):
            nodes = ast.walk(ast.parse(path.read_text()))
            words = {
                getattr(n, key, None) for n in nodes for key in ("id", "name", "attr", "value")
            }
            askers += [(path.name, word) for word in words & families]
    assert askers == [("stored.py", "ImageClassifier")]  # Among the types that are safe to build.
