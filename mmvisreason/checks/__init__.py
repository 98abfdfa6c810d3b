"""Find what is wrong with a config and its data before a run pays for it."""

from mmvisreason.checks.passes import check_config, check_data, check_run, unwrapped

__all__ = ["check_config", "check_data", "check_run", "unwrapped"]
