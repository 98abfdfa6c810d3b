PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

DATA ?= data/coco

.PHONY: benchmark demo gpu-report install lint test test-full test-gpu test-quick

demo: $(VENV)/.installed
	$(BIN)/mmvisreason demo

install: $(VENV)/.installed

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/shellcheck tools/*.sh tools/*.sbatch docker/*.sh .ci/run

test-quick: $(VENV)/.installed-dev
	$(BIN)/pytest -m 'not (slow or runs or shared)'

test: lint
	$(BIN)/pytest

test-full: test
	$(BIN)/pytest -m slow

test-gpu: $(VENV)/.installed-dev
	$(BIN)/python -c 'import torch; torch.ones(1).cuda()'
	MMVISREASON_GPU=1 $(BIN)/pytest -m '' @tests/gpu/on_the_card.txt tests/apis

gpu-report: $(VENV)/.installed-dev
	$(BIN)/python -m tools.benchmarks.gpu_report $(ARGS)

benchmark: $(VENV)/.installed
	$(BIN)/python -m tools.benchmarks.detectors --data-root "$(DATA)" $(ARGS)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
