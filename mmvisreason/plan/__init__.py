"""Decide everything about a run once, from its config, flags, data and machine."""

from mmvisreason.plan.draft import Flags, TrainFlags
from mmvisreason.plan.run_plan import RunPlan, make_plan

__all__ = ["Flags", "RunPlan", "TrainFlags", "make_plan"]
