PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml setup.py CMakeLists.txt package.xml \
	$(shell find pointmac_ros config examples launch msg scripts srv -type f -not -name '*.pyc')

.PHONY: setup demo test lint clean

setup: $(VENV)/installed

demo: setup
	$(BIN)/pointmac demo

test: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy

clean:
	rm -rf $(VENV) build *.egg-info

$(VENV)/prepared: scripts/setup_environment.py requirements/ros-wheels.txt
	$(PYTHON) scripts/setup_environment.py $(VENV)
	@touch $@

# Not an editable install, which would lack the generated messages.
$(VENV)/installed: $(VENV)/prepared $(SOURCES)
	@rm -rf build/lib*
	$(BIN)/python -m pip install --quiet -c $(VENV)/constraints.txt '.[tools,physics,test]'
	$(BIN)/pointmac doctor --compile-only
	@touch $@
