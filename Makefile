PYTHON ?= python3
ARGS ?=
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup train-poca train-idspect train-ids-reader pretrain-generator fonts garbling lexicon
.PHONY: train-glyphs lettering train-verifier test lint ablations notebooks try-wheel bench gpu-check

setup: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -e ".[dev]"
	touch $@

train-poca: $(READY)
	$(BIN)/poca train $(ARGS)

train-idspect: $(READY)
	$(BIN)/poca train idspect $(ARGS)

train-glyphs: $(READY)
	$(BIN)/poca train glyphs $(ARGS)

train-ids-reader: $(READY)
	$(BIN)/idspect train $(ARGS)

# Without ARGS, both stages of the shipped weights.
pretrain-generator: $(READY) $(if $(ARGS),,fonts)
	$(BIN)/poca pretrain $(ARGS)
	$(if $(ARGS),,$(BIN)/poca pretrain typefaces)

fonts: $(READY)
	scripts/get_fonts.sh "$$($(BIN)/python -c 'from common.text.fonts import FONT_FOLDER; print(FONT_FOLDER)')"

lettering: $(READY)
	scripts/get_lettering.sh "$$($(BIN)/python -c 'from common.text.fonts import FONT_FOLDER; print(FONT_FOLDER.parent)')/lettering"

train-verifier: fonts lettering
	$(BIN)/idspect train-repainter
	$(BIN)/idspect train-verifier $(ARGS)

garbling: fonts
	$(BIN)/python scripts/collect_garbling.py runs/garbling 7000

lexicon: $(READY)
	mkdir -p build
	cd build && tar xzf "$$(npm pack --silent @mandel59/mojidata@1.8.1)" package/dist/moji.db
	$(BIN)/python scripts/build_lexicon.py build/package/dist/moji.db

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal $(ARGS)

ablations: fonts
	$(BIN)/poca ablate poca $(ARGS)
	$(BIN)/idspect ablate frequencies $(ARGS)
	$(BIN)/poca ablate idspect $(ARGS)
	$(BIN)/poca ablate glyphs $(ARGS)
	$(BIN)/poca ablate places $(ARGS)
	$(BIN)/poca ablate letters $(ARGS)

notebooks: $(READY)
	mkdir -p build/notebooks
	$(BIN)/jupyter-execute --output='../build/notebooks/{notebook_name}' notebooks/*.ipynb

try-wheel:
	PYTHON=$(PYTHON) scripts/try_wheel.sh

bench: $(READY)
	$(BIN)/python tests/bench/run.py $(ARGS)

gpu-check: $(READY)
	$(BIN)/python tests/gpu_check.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
