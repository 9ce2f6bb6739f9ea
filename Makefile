PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH):/usr/sbin

.PHONY: test lint soak bench demo generate pins tools

test: .venv/ready tools
	pytest -n auto --dist loadfile

lint: .venv/ready
	ruff check
	ruff format --check
	mypy
	lint-imports

soak: .venv/ready tools
	uv pip install --quiet --python .venv --constraint requirements-dev.txt --group soak
	pytest --soak

bench: .venv/ready tools
	uv pip install --quiet --python .venv --constraint requirements-dev.txt --group bench
	python -m benchmarks $(ONLY)

demo:
	PYTHON=$(PYTHON) scripts/demo.sh

generate: .venv/ready
	python -m scripts.generate

pins: .venv/ready
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra local --extra mcp --extra nats --extra oci --extra otel --extra serve --group dev \
		pyproject.toml -o requirements-dev.txt

tools:
	scripts/install-tools.sh

.venv/ready: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --constraint requirements-dev.txt uv
	.venv/bin/uv pip install --quiet --compile-bytecode --python .venv -r requirements-dev.txt -e .
	touch $@
