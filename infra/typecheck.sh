#!/usr/bin/env bash
# Runs strict mypy and import-linter on the source. Neither can follow the mapping of flows/ and tasks/ into the
# package, so they are shown a folder of links that is laid out as the wheel is.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
view=$root/build/typecheck
rm -rf "$view"
mkdir -p "$view/research"
ln -s "$root"/research/* "$root/deployments" "$root/flows" "$root/tasks" "$view/research/"
rm "$view/research/starter"
cd "$view"
"$root/.venv/bin/mypy" --config-file "$root/pyproject.toml" --cache-dir "$root/.mypy_cache" -p research
"$root/.venv/bin/lint-imports" "$root/pyproject.toml" --no-cache --no-logo
