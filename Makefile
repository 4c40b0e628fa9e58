PYTHON ?= python3
TESTS ?= tests --ignore tests/versions
BIN := .venv/bin

export PATH := $(CURDIR)/$(BIN):$(PATH)
export AWS_EC2_METADATA_DISABLED := true
export CDK_DISABLE_CLI_TELEMETRY := true
export CDK_DISABLE_VERSION_CHECK := true
export JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION := 20
export PIP_DISABLE_PIP_VERSION_CHECK := 1
# pip compiles nothing here, so Python has to keep what it compiles.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-versions lint lock

demo: .venv/sandbox-installed
	@$(BIN)/dqgate sandbox run $(BIN)/python -m stacks.story
	@printf '\nTo keep a sandbox up and try things yourself (docs/sandbox.md):\n'
	@printf '   . .venv/bin/activate && dqgate sandbox up && eval "$$(dqgate sandbox env)"\n'
	@printf '   dqgate status    # boto3 and the AWS CLI work too; `dqgate sandbox down` ends it\n'
	@printf '\nThe live site of the reference app: %s\n' '$(CURDIR)/site/index.html'

test: $(if $(filter tests,$(TESTS)),lint) .venv/installed node_modules/installed .venv/browser-installed
	$(BIN)/pytest -n 2 --dist loadgroup -m 'not slow' $(TESTS)

# The kill matrices, the long random histories and the other long runs on Spark.
test-slow: .venv/installed node_modules/installed
	$(BIN)/pytest -n 2 --dist loadgroup -m slow $(TESTS)

# Runs on other versions of CDK, Spark and Airflow. Each test makes the environment that it needs.
test-versions: .venv/installed
	$(BIN)/pytest tests/versions

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv on the PATH.
lock:
	uv pip compile --quiet --python-version 3.11 --universal --no-annotate --custom-compile-command "make lock" \
		--extra sandbox --group dev pyproject.toml --output-file requirements.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("dqgate needs Python 3.11 or later: make PYTHON=python3.11")'
	@$(PYTHON) -m venv .venv

.venv/sandbox-installed: requirements.txt pyproject.toml | $(BIN)/python
	@echo 'Installing dqgate and its sandbox into .venv, once.'
	@$(BIN)/pip install --quiet --no-compile --use-pep517 --constraint requirements.txt --editable '.[sandbox]'
	@touch $@

.venv/installed: requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-deps --no-compile --use-pep517 --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@ .venv/sandbox-installed

node_modules/installed: package.json | .venv/installed
	PATH="$$($(BIN)/python -m dqgate_sandbox.tools):$$PATH" npm install --silent --no-audit --no-fund --no-package-lock
	touch $@

# The site's tests drive Chromium: the one on the PATH, else Debian's if we are root, else Playwright's own.
.venv/browser-installed: | .venv/installed
	if command -v chromium || command -v chromium-browser || command -v google-chrome; then :; \
	elif [ "$$(id -u)" = 0 ] && grep -qs '^ID=debian' /etc/os-release; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium fonts-dejavu-core; \
	else $(BIN)/playwright install chromium-headless-shell; fi
	touch $@
