# `make run` and `make test` each set up what they need, in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: run test lint bench setup compiler

run: compiler $(READY)
	$(BIN)/fleetveil run $(ARGS)

test: compiler $(READY)
	$(BIN)/python -m pytest $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: compiler $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

setup: $(READY)

compiler:
	@case " $(ARGS) " in *" link=ideal "*) exit 0;; esac; command -v $(firstword $(CXX)) >/dev/null || \
	{ echo "The C++ compiler $(CXX) is missing. Install g++ 11 or later (Debian and Ubuntu: apt install g++)." >&2; exit 1; }

$(READY): envs/pinned.txt envs/ns3.txt pyproject.toml
	@PYTHON="$(PYTHON)" sh envs/setup.sh "$(VENV)"
	@touch $@
