"""Print the COCO scores of a result file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmvisreason.errors import InputError
from mmvisreason.files import write_json


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("truth", type=Path, help="a COCO annotation file")
    add("results", type=Path, help="a COCO result file")
    add("--metric", choices=["bbox", "segm"], default="bbox", help="default: bbox")
    add(
        "--max-detections",
        type=int,
        default=100,
        metavar="N",
        help="how many count in an image and class (default: 100)",
    )
    add("--out", type=Path, metavar="FILE", help="also write the unrounded scores as JSON")


def run(args: Namespace) -> None:
    from mmvisreason.coco.annotations import read_coco
    from mmvisreason.coco.detections import read_results
    from mmvisreason.coco.geometry import check_masks
    from mmvisreason.coco.scores import score

    if args.out and args.out.resolve() in (args.truth.resolve(), args.results.resolve()):
        raise InputError(f"--out {args.out} would overwrite an input. Name another file.")
    if args.max_detections <= 10:
        raise InputError("--max-detections must be over 10, since AR@10 is one of the figures.")
    truth = read_coco(args.truth, quiet=False)
    if args.metric == "segm":
        check_masks(truth, range(len(truth.boxes)))
    truth.warn_of_limit(args.max_detections, "Raise `--max-detections`")
    found = read_results(args.results, truth, args.metric)
    scores = score(truth, found, args.metric, limit=args.max_detections)
    print(scores)
    if args.out:
        write_json(args.out, {f"coco/{key}": value for key, value in scores.metrics().items()})
