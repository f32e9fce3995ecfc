ifeq ($(OS),Windows_NT)  # In Git Bash or MSYS2.
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif

.PHONY: demo test lint

# The photo ships with scikit-image: a Falcon 9 at dusk by SpaceX, public domain.
demo: .venv/demo-installed
	$(BIN)/everlight estimate --out out \
		"$$($(BIN)/python -c 'import skimage.data; print(skimage.data.data_dir)')/rocket.jpg"
	@echo "Open out/rocket/preview.png, or edit the lights: $(BIN)/everlight serve out/rocket"

test: .venv/test-installed
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: .venv/test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/%-installed: pyproject.toml setup.py | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable '.[heic,$*]'
	touch $@
