"""Predict on image files, and write the results and pictures of them."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mmengine import Config

from mmvisreason.errors import InputError
from mmvisreason.files import claim, is_ours, make_writable, replacing
from mmvisreason.images import save_picture
from mmvisreason.inference.batching import ahead
from mmvisreason.inference.inferencer import Inferencer
from mmvisreason.inference.sources import sources
from mmvisreason.tasks.prediction import Prediction
from mmvisreason.text import with_progress
from mmvisreason.visualization.painting import MIN_SCORE

_PICTURES, _EXPLANATIONS = "pictures", "explanations"


class Summary(NamedTuple):
    """Where the records are, how many images they cover, and how many of those have an error."""

    file: Path
    images: int
    failed: int


def _image_files(inputs: Sequence[str | Path], out_dir: Path) -> dict[Path, Path]:
    """Map each image, once, to its path below the folder that holds them all."""
    drawn = filter(is_ours, (out_dir / _PICTURES, out_dir / _EXPLANATIONS))
    own = tuple(f"{folder.resolve()}{os.sep}" for folder in drawn)
    places: dict[str, Any] = {}
    for name in inputs:
        # A folder may hold `out_dir`, with the pictures of an earlier call.
        files = [file for file in sources(name) if not os.path.realpath(file).startswith(own)]  # type: ignore[arg-type]
        if not files:
            raise InputError(f"{name} is output of an earlier call. Name another `--out-dir`.")
        for file in files:
            places.setdefault(os.path.abspath(file), file)  # type: ignore[arg-type]  # noqa: PTH100
    if not places:
        raise InputError("There is no input. Name a file, a folder or a glob.")
    top = os.path.commonpath([Path(place).parent for place in places])
    return {file: Path(place).relative_to(top) for place, file in places.items()}


def predict(
    checkpoint: str | Path,
    inputs: str | Path | Sequence[str | Path],
    out_dir: str | Path,
    *,
    config: str | Path | Config | None = None,
    boxes: str | Path | None = None,
    explain: bool = False,
    pictures: bool = True,
    min_score: float = MIN_SCORE,
    batch_size: int | None = None,
    **flags: Any,
) -> Summary:
    """Do what ``mmvisreason predict`` does. The ``flags`` are those of ``Inferencer``."""
    folder = Path(out_dir).expanduser()
    files = _image_files([inputs] if isinstance(inputs, str | Path) else inputs, folder)
    model = Inferencer(checkpoint, config, **flags)
    predictions = model.stream(files, boxes=boxes, explain=explain, batch_size=batch_size)
    make_writable(folder, "--out-dir")
    for name in [_PICTURES] * pictures + [_EXPLANATIONS] * explain:
        claim(folder / name, "--out-dir")

    def explained() -> Iterator[Prediction]:  # Matplotlib's figures are for one thread.
        for one in predictions:
            if explain and one.path and not one.error:
                save_picture(model.draw_explanation(one), folder / _EXPLANATIONS / files[one.path])
            yield one

    def painted(one: Prediction) -> Prediction:
        if pictures and one.path and not one.error:
            save_picture(model.draw(one, min_score), folder / _PICTURES / files[one.path])
        return one

    target, errors = folder / "predictions.json", []
    with replacing(target) as file:
        for at, one in enumerate(with_progress(ahead(painted, explained()), len(files), "predict")):
            line = json.dumps(one.to_dict(), ensure_ascii=False, separators=(",", ":"))
            # A file's name need not be UTF-8. Python's escapes for such bytes are JSON's too.
            file.write((b",\n" if at else b"[\n") + line.encode(errors="backslashreplace"))
            errors += [one.error] if one.error else []
        if len(errors) == len(files):
            raise InputError(f"No image could be used: {errors[0]}. Check the inputs.")
        file.write(b"\n]\n")
    return Summary(target, len(files), len(errors))
