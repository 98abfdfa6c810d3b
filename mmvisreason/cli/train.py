"""Train a config."""

from argparse import ArgumentParser, Namespace

from mmvisreason.cli.arguments import add_run_arguments, positive, run_options
from mmvisreason.cli.importing import quick_imports


def add_arguments(parser: ArgumentParser) -> None:
    add_run_arguments(parser, "auto")
    add = parser.add_argument
    add("--pretrained", metavar="PATH|hf://REPO|none", help="the backbone's first weights")
    add(
        "--resume",
        nargs="?",
        const="auto",
        metavar="PATH",
        help="continue, if there is a checkpoint",
    )
    add("--max-iters", type=positive, metavar="N", help="stop after step N, save and validate")
    add("--no-validate", action="store_true", help="need and score no validation set")
    add("--compile", action="store_true", help="use torch.compile, which needs a C++ compiler")
    add("--amp", action="store_true", help="the same as --precision auto")
    add("--auto-scale-lr", action="store_true", help="adds nothing: the rate follows the batch")


def run(args: Namespace) -> None:
    with quick_imports():
        from mmvisreason.apis import train

    args.precision = args.precision or ("auto" if args.amp else None)
    train(
        args.config,
        pretrained=args.pretrained,
        resume=args.resume,
        max_iters=args.max_iters,
        validate=not args.no_validate,
        compile=args.compile,
        **run_options(args),
    )
