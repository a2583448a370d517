# `make run` and `make test` each set up what they need, in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
CLUSTER_READY := $(VENV)/.cluster-ready

.PHONY: run test test-quick test-cluster lint bench setup setup-cluster setup-peers compiler slurm

run: compiler $(READY)
	$(BIN)/fleetveil run $(ARGS)

test: compiler $(READY)
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

test-quick: $(READY)
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m "not slow" $(ARGS)

test-cluster: slurm $(CLUSTER_READY)
	FLEETVEIL_TEST_CLUSTER=1 $(BIN)/python -m pytest tests/cluster $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: compiler $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

setup: $(READY)

setup-cluster: $(CLUSTER_READY)

setup-peers: $(READY)
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(VENV)/peers --requirement envs/peers.txt

slurm:
	@missing=; for program in munged slurmctld slurmd sbatch srun squeue sinfo scontrol scancel; do \
	PATH="$$PATH:/usr/sbin"; command -v $$program >/dev/null || missing="$$missing $$program"; done; \
	[ -z "$$missing" ] || { echo "Missing:$$missing. Debian and Ubuntu: apt install slurm-wlm munge" >&2; exit 1; }

compiler:
	@case " $(ARGS) " in *" link=ideal "*) exit 0;; esac; command -v $(firstword $(CXX)) >/dev/null || \
	{ echo "The C++ compiler $(CXX) is missing. Install g++ 11 or later (Debian and Ubuntu: apt install g++)." >&2; exit 1; }

$(READY): envs/pinned.txt envs/ns3.txt pyproject.toml
	@PYTHON="$(PYTHON)" sh envs/setup.sh "$(VENV)"
	@touch $@

$(CLUSTER_READY): envs/cluster.txt $(READY)
	$(BIN)/python -m pip install --quiet --constraint envs/pinned.txt --requirement envs/cluster.txt
	@touch $@
