"""The commands that work on data alone, and load no torch."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from mmvisreason.cli.arguments import Run, positive
from mmvisreason.errors import InputError
from mmvisreason.files import write_json


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _add_converter(jobs: Any, name: str, summary: str, lists: str) -> ArgumentParser:
    parser = jobs.add_parser(name, help=summary, description=summary)
    add = parser.add_argument
    add("source", type=_path, help="the unpacked download")
    add("--out", type=_path, default=f"data/{name}", metavar="DIR", help="default: %(default)s")
    add("--lists", type=_path, metavar="DIR", help=f"a folder with {lists}")
    add(
        "--min-count",
        type=positive,
        default=5,
        metavar="N",
        help="instances that make a class (default: 5)",
    )
    add("--workers", type=positive, metavar="N", help="default: one a core")
    return parser


def prepare(parser: ArgumentParser) -> Run:
    """Convert ADE20K or Visual Genome, or build a knowledge graph."""
    jobs = parser.add_subparsers(required=True, dest="job")
    lists = "objectnames.txt and objectcounts.txt, or mval.txt and mtest.txt, or all four"
    add = _add_converter(jobs, "ade", "Convert any release of ADE20K.", lists).add_argument
    add("--no-parts", action="store_true", help="keep whole objects only")
    add("--skip-damaged", action="store_true", help="leave out images with an unreadable file")
    lists = "synsets.txt, or train.txt, val.txt and test.txt, or all four"
    _add_converter(jobs, "vg", "Convert Visual Genome.", lists)

    summary = "Build IVR's knowledge graph."
    add = jobs.add_parser("graph", help=summary, description=summary).add_argument
    add("annotations", type=_path, nargs="+", help="COCO-format files of training images")
    add("--out", type=_path, default="graph.json", metavar="FILE", help="default: %(default)s")
    add("--classes", type=_path, metavar="FILE", help="one a line, if the config chooses them")
    add("--wordnet", type=_path, metavar="DIR", help="the folder with index.noun and data.noun")
    add("--vectors", type=_path, metavar="FILE", help="fastText or GloVe word vectors, as text")
    add("--edges", type=_path, metavar="CSV", help="rows of subject, relation, object and weight")
    return _prepare


def _prepare(args: Namespace) -> None:
    from mmvisreason.prepare import prepare_ade, prepare_genome, prepare_graph

    if args.job == "graph":
        sources = {key: vars(args)[key] for key in ("classes", "wordnet", "vectors", "edges")}
        lines = prepare_graph(args.annotations, args.out, **sources)
    else:
        options = dict(lists=args.lists, min_count=args.min_count, workers=args.workers)
        if args.job == "ade":
            options |= dict(parts=not args.no_parts, skip_damaged=args.skip_damaged)
        convert: Any = prepare_ade if args.job == "ade" else prepare_genome
        lines = convert(args.source, args.out, **options)
    print("\n".join(lines))


def score(parser: ArgumentParser) -> Run:
    """Print the COCO scores of a result file."""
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
    return _score


def _score(args: Namespace) -> None:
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
