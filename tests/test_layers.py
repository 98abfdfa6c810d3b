import ast
from pathlib import Path

import mmvisreason

LAYERS = [
    ["errors"],
    ["upstream", "catalog", "files", "progress", "registry", "tables"],
    ["problems"],
    ["weights", "ops", "coco", "launch"],
    ["knowledge"],
    ["models", "datasets", "prepare"],
    ["engine", "evaluation", "visualization"],
    ["config"],
    ["checks", "inference"],
    ["apis"],
    ["cli"],
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}


def test_imports_run_one_way():
    root, upward = Path(mmvisreason.__file__).parent, []
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        if own.startswith(("__", ".")):
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("mmvisreason."):
                other = node.module.split(".")[1]
                if other != own and HEIGHT[other] >= HEIGHT[own]:
                    upward.append(f"{path.relative_to(root)} imports {other}")
    assert upward == []
