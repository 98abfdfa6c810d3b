"""mmpretrain's multimodal models raise ``TypeError`` on import under ``transformers`` 5.

That takes ``mmpretrain.models`` and ``mmdet.models`` with it, so they are switched off there.
"""

from types import ModuleType


def repair(dependency: ModuleType) -> None:
    """Edit ``mmpretrain.utils.dependency``."""
    if dependency.satisfy_requirement("transformers>=5.0.0.dev0"):
        vars(dependency)["WITH_MULTIMODAL"] = False
