# `demo`, `test`, `lint` and `bench` install what they need into the virtual environment VENV.
PYTHON ?= python3
VENV ?= .venv
MPIRUN ?= mpirun
export MPIRUN
# More flags for the tests and the benchmark: make bench BENCH_FLAGS="--workloads mlp --ranks 1"
TEST_FLAGS ?=
BENCH_FLAGS ?=

# On PATH, so that `mpirun` is the launcher of the MPI that was installed there.
IN_VENV = PATH="$(abspath $(VENV))/bin:$$PATH"
ON_GPU = GMAT_BACKEND=cuda GDEEP_OFFLINE=1 PYTHONPATH="$(CURDIR)$${PYTHONPATH:+:$$PYTHONPATH}"

.PHONY: demo test lint bench gpu-check gpu-test gpu-ranks gpu-bench
.NOTPARALLEL:

demo: $(VENV)/has-mpich
	$(IN_VENV) $(MPIRUN) -np 4 python examples/mlp_mnist.py
	$(IN_VENV) python examples/draw_digit.py digit.jpg
	$(IN_VENV) python examples/predict_jpeg.py digit.jpg

test: $(VENV)/has-test
	$(IN_VENV) python -m pytest $(TEST_FLAGS)

lint: $(VENV)/has-dev
	$(IN_VENV) ruff check .
	$(IN_VENV) ruff format --check .
	$(IN_VENV) mypy
	$(IN_VENV) lint-imports

bench: $(VENV)/has-bench
	$(IN_VENV) python -m benchmarks $(BENCH_FLAGS)
	$(IN_VENV) python -m benchmarks.startup

# Uses PYTHON as it is, with no network. Each part runs even where an earlier one failed.
gpu-check:
	$(MAKE) --keep-going gpu-test gpu-ranks gpu-bench

gpu-test:
	$(ON_GPU) OMP_NUM_THREADS=2 $(PYTHON) -m pytest -q -n logical --maxprocesses 12 --timeout 100 $(TEST_FLAGS)

gpu-ranks:
	mkdir -p build
	$(ON_GPU) timeout 60 $(MPIRUN) -np 2 $(PYTHON) examples/mlp_mnist.py --out build/gpu-check.pkl

gpu-bench:
	$(ON_GPU) $(PYTHON) -m benchmarks --device cuda $(BENCH_FLAGS)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv "$(VENV)"

# One stamp an extra. A GMAT_BACKEND that is set for one run must not become the installed default.
$(VENV)/has-%: pyproject.toml setup.py $(VENV)/pyvenv.cfg
	$(IN_VENV) GMAT_BACKEND=cpu python -m pip install --quiet --editable ".[$*]"
	touch "$@"
