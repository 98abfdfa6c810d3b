"""Children of MMEngine's root registries, so that mmdet and mmpretrain both reach our types."""

from mmengine import registry as root
from mmengine.registry import Registry


def _child(parent: Registry, *modules: str) -> Registry:
    locations = [f"mmvisreason.{module}" for module in modules]
    return Registry(parent.name, parent=parent, scope="mmvisreason", locations=locations)


MODELS = _child(root.MODELS, "models", "flipping")
DATASETS = _child(root.DATASETS, "datasets")
TRANSFORMS = _child(root.TRANSFORMS, "datasets", "flipping")
METRICS = _child(root.METRICS, "evaluation")
HOOKS = _child(root.HOOKS, "engine")
LOOPS = _child(root.LOOPS, "engine")
OPTIM_WRAPPERS = _child(root.OPTIM_WRAPPERS, "engine")
