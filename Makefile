PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install install-cpu demo test lint bench

install: $(INSTALLED)

# On Linux, PyPI's torch brings 5 GB of CUDA libraries.
install-cpu: TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
install-cpu: install

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(if $(TORCH_INDEX),$(BIN)/pip install torch torchaudio --index-url $(TORCH_INDEX))
	$(BIN)/pip install --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python -m asrkit.train recipe=demo

test: install
	$(BIN)/python -m pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m scripts.benchmarks $(ARGS)
