BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check --constraint
KERNEL_SOURCES := $(wildcard $(addprefix scorer/scoregate_scorer/kernel/*.,py pxd))

.PHONY: demo kernel test test-nli test-litellm test-portkey test-deploy faults bench lint FORCE
.PRECIOUS: %/pyvenv.cfg

demo: .venv/.local
	$(BIN)/scoregate demo

# Compiles the kernel modules that have changed.
kernel: .venv/.test
	@$(BIN)/python scripts/build_kernel.py

# Most tests wait for servers, so three processes fit on two cores. Each has its own Kafka.
test: kernel
	$(BIN)/pytest --numprocesses 3 --dist loadfile

test-nli: .venv-nli/.installed
	.venv-nli/bin/pytest -m model tests/processor/nli

test-litellm: .venv-litellm/.installed
	.venv-litellm/bin/pytest -m litellm tests/integration/test_litellm.py

test-portkey: kernel
	$(BIN)/pytest -m portkey tests/integration/gateway/test_portkey.py

test-deploy: kernel .venv/.manifests
	$(BIN)/pytest tests/deploy -m 'long or not long' -rs

faults: kernel
	$(BIN)/pytest tests/faults -m 'long or not long'
	$(BIN)/pytest tests/integration -m long

bench: kernel
	$(BIN)/python -m tests.benchmarks $(BENCH)
	$(BIN)/python -m tests.benchmarks.audit sink --events 40000
	$(BIN)/python -m tests.benchmarks.audit read --events 40000 --only sqlite
	$(BIN)/python -m tests.benchmarks.archive
	$(BIN)/python -m tests.benchmarks.stats --decisions 10000000
	$(BIN)/python -m tests.benchmarks.review --events 100000 --only sqlite
	$(BIN)/python -m tests.benchmarks.replay --events 60000
	$(BIN)/python -m tests.benchmarks.sensitive_data
	$(BIN)/python -m tests.benchmarks.cluster

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Checked on every run, so an environment of another Python is rebuilt.
%/pyvenv.cfg: FORCE
	@scripts/create-venv $*

# One stamp file for each extra, so the demo does not wait for the test tools.
$(addprefix .venv/.,local test lint manifests): .venv/.%: .venv/pyvenv.cfg pyproject.toml deploy/constraints.txt
	$(BIN)/python $(INSTALL) deploy/constraints.txt --editable '.[$*]'
	@$(BIN)/python -m compileall -q schemas scorer processor
	@touch $@

# Installing compiles the kernel. These environments have no other way to do so.
.venv/.local .venv-nli/.installed .venv-litellm/.installed: $(KERNEL_SOURCES)

# PyTorch takes gigabytes, so the model's tests have their own environment.
.venv-nli/.installed: .venv-nli/pyvenv.cfg pyproject.toml deploy/constraints.txt
	.venv-nli/bin/python $(INSTALL) deploy/constraints.txt --editable '.[nli,fit,test]'
	@touch $@

# LiteLLM pins other versions of some libraries, so it also has its own environment.
.venv-litellm/.installed: .venv-litellm/pyvenv.cfg pyproject.toml tests/benchmarks/peers/litellm.txt
	.venv-litellm/bin/python $(INSTALL) tests/benchmarks/peers/litellm.txt --editable '.[test]' 'litellm[proxy]'
	@touch $@
