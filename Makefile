PYTHON ?= python3
CONFIG ?= config.yaml
BIN := .venv/bin
# Where .ci/browser and .ci/install put what they fetch.
FETCHED := $(CURDIR)/.programs
TEST_PROGRAMS := $(CURDIR)/.browser/bin:$(FETCHED)/ollama/bin:$(FETCHED)/llama.cpp/bin:$(FETCHED)/actionlint/bin

# pip is told not to compile the packages, as most modules are never imported. Importing the rest compiles them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test docs

run: .venv/has-local
	$(BIN)/python -m pipeline run $(CONFIG)

# Each worker keeps to one thread, since torch's would otherwise spin against the other workers'.
test: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports
	.ci/browser
	PATH="$$PATH:$(TEST_PROGRAMS)" OMP_NUM_THREADS=1 $(BIN)/pytest -n 3 --dist loadgroup

docs: .venv/has-dev
	$(BIN)/python -m docs.generate
	$(BIN)/python -m docs.replay

# The pip that comes with Python 3.11 takes twice as long over these packages.
.venv/has-%: pyproject.toml constraints.txt
	test -d $(BIN) || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt --upgrade pip
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e ".[$*]"
	$(BIN)/python -c "import pipeline.api, pipeline.calls.local_model"
	touch $@
