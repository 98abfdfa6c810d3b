"""Training skips a few bad images. Scoring skips none, since that would change the score."""

import logging
from collections.abc import Mapping
from typing import Any

import torch
from mmengine.dataset import BaseDataset
from mmengine.dist import is_main_process

from mmvisreason.images import IGNORE_EXIF, BadImage, find_fault, size_fault
from mmvisreason.problems import Problem


def skip_limit(images: int) -> int:
    """Return how many may be skipped: ten or one in a thousand, but at most a quarter."""
    return min(max(10, images // 1000), images // 4)


def annotated_size(record: Mapping[str, Any]) -> tuple[int, int] | None:
    """Return the height and width in a data set's record, if it has them."""
    return (record["height"], record["width"]) if "height" in record else None


def color_type_of(dataset: BaseDataset) -> str:
    """Return how a data set's pipeline decodes, which includes whether it follows EXIF."""
    steps = dataset.pipeline.transforms
    return next((step.color_type for step in steps if hasattr(step, "color_type")), "color")


def report_images(
    dataset: BaseDataset,
    faults: list[BadImage],
    limit: int | None = None,
    level: int = logging.WARNING,
) -> None:
    """Report bad images. That stops the run, unless they are within a ``limit`` of skipped ones."""
    fix = "Restore, replace or remove them"
    if not all(fault.damaged for fault in faults):
        fix = "Correct their size or their record, or remove them"
        fix += f". {IGNORE_EXIF}" if any("annotated as" in str(f) for f in faults) else ""
    if limit is not None:
        fix += f". Training skips up to {limit} images"
    elif not dataset.test_mode and all(fault.damaged for fault in faults):
        fix += f". Over {skip_limit(len(dataset))} are bad, which is more than training skips"
    source = str(dataset.ann_file or dataset.data_root)
    what = f"{len(faults)} of its {len(dataset)} images cannot be used"
    Problem(source, what, fix, tuple(map(str, faults)), stops=limit is None).report(level)


class SkipsBadImages(BaseDataset):
    """A base for data sets whose records have an ``img_path``, and perhaps its size.

    The image that replaces a skipped one is drawn like an augmentation, so runs stay repeatable.
    """

    def full_init(self) -> None:
        if not self._fully_initialized:
            super().full_init()
            self._bad = torch.zeros(len(self), dtype=torch.bool).share_memory_()  # With workers.
            self.check_files()

    def check_files(self) -> None:
        """Report what is known of the images once the records are loaded."""

    def set_aside(self, faults: Mapping[int, BadImage], level: int = logging.WARNING) -> None:
        """Report those bad images, by index, that are not known yet. Stop past the limit."""
        new = [fault for index, fault in faults.items() if not self._bad[index]]
        if new:
            self._bad[list(faults)] = True
            limit = skip_limit(len(self))
            tolerated = not self.test_mode and int(self._bad.sum()) <= limit
            report_images(self, new, limit if tolerated else None, level)

    def pipeline_input(self, idx: int) -> dict[str, Any]:
        """Return the record that the pipeline starts from."""
        return self.get_data_info(idx)

    def prepare_data(self, idx: int) -> Any:
        """Run the pipeline. None makes MMEngine draw another image."""
        record = self.pipeline_input(idx)
        path, annotated = record.get("img_path"), annotated_size(record)
        try:
            sample = self.pipeline(record)
        except Exception:
            if not path or not (fault := find_fault(path, annotated, color_type_of(self))):
                raise
        else:
            fault = None
            if path and "ori_shape" in record:  # The loading step wrote it there.
                fault = size_fault(path, tuple(record["ori_shape"]), annotated)
            elif path and sample is None:  # As with that step's `ignore_empty`.
                fault = find_fault(path, annotated, color_type_of(self))
            if not fault:
                return sample
        if self.test_mode:
            report_images(self, [fault])
        else:  # The other ranks log nothing but errors.
            self.set_aside({idx: fault}, logging.WARNING if is_main_process() else logging.ERROR)
        return None
