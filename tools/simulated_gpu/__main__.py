"""Run a module or a script, and all the Python processes that it starts, on the simulated GPU.

python -m tools.simulated_gpu mmvisreason train CONFIG --data-root DIR
python -m tools.simulated_gpu pytest tests/ops
python -m tools.simulated_gpu --gpus 2 tools/dist_train.sh CONFIG 2 --data-root DIR
"""

import argparse
import os
import sys

from tools.simulated_gpu.build import library, what_is_missing
from tools.simulated_gpu.settings import COMPILERS, environment


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m tools.simulated_gpu",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--gpus", type=int, default=1)
    add("--capability", type=int, default=9, help="the major compute capability; 7 has no bf16")
    add("--compiler", choices=COMPILERS, default=COMPILERS[0], help="for torch.compile's Inductor")
    add("--dry", action="store_true", help="compute no values: the host reads zeros")
    add("program", help="a module, or a file that ends in .py or .sh")
    add("arguments", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    if missing := what_is_missing():
        parser.exit(2, f"error: {missing}\n")
    library()
    env = environment(args.gpus, capability=args.capability, compiler=args.compiler, dry=args.dry)
    starters = {"sh": ["bash"], "py": [sys.executable]}
    starter = starters.get(args.program.rpartition(".")[2], [sys.executable, "-m"])
    command = [*starter, args.program, *args.arguments]
    os.execvpe(command[0], command, {**os.environ, **env, "PYTHON": sys.executable})


if __name__ == "__main__":
    main()
