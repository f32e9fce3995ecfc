PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

# The photo ships with scikit-image: a Falcon 9 at dusk by SpaceX, public domain.
demo: .venv/demo-installed
	$(BIN)/everlight estimate --out out \
		"$$($(BIN)/python -c 'import skimage.data; print(skimage.data.data_dir)')/rocket.jpg"
	@echo "Open out/rocket/preview.png, or edit the lights: $(BIN)/everlight serve out/rocket"

test: .venv/test-installed
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%-installed: pyproject.toml setup.py | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[heic,train,$*]'
	touch $@
