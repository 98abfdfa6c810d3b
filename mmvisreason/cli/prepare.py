"""Convert ADE20K or Visual Genome, or build a knowledge graph."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from mmvisreason.cli.arguments import positive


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


def add_arguments(parser: ArgumentParser) -> None:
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


def run(args: Namespace) -> None:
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
