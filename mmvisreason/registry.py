"""Children of MMEngine's root registries, so that mmdet and mmpretrain both reach our types."""

from mmengine import registry as root
from mmengine.registry import Registry


def _child(parent: Registry, package: str) -> Registry:
    return Registry(
        parent.name, parent=parent, scope="mmvisreason", locations=[f"mmvisreason.{package}"]
    )


MODELS = _child(root.MODELS, "models")
DATASETS = _child(root.DATASETS, "datasets")
TRANSFORMS = _child(root.TRANSFORMS, "datasets")
METRICS = _child(root.METRICS, "evaluation")
HOOKS = _child(root.HOOKS, "engine")
LOOPS = _child(root.LOOPS, "engine")
OPTIM_WRAPPERS = _child(root.OPTIM_WRAPPERS, "engine")
