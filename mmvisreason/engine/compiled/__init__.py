"""``--compile`` for Faster and Mask R-CNN: the whole step in fixed shapes, as CUDA graphs."""

from mmvisreason.engine.compiled.step import CompiledStep, obstacle

__all__ = ["CompiledStep", "obstacle"]
