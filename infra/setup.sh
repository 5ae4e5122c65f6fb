#!/usr/bin/env bash
# Leaves the command at .venv/bin/research, with a sandbox that works. Its argument names extras, such as "dev".
set -euo pipefail
cd "$(dirname "$0")/.."

extra=${1:+[$1]}
say() { echo "setup: $*" >&2; }

install_packages() {
  local sudo=
  if [ "$(id -u)" != 0 ]; then
    # Without a terminal, sudo cannot ask for a password.
    if [ -t 0 ]; then sudo=sudo; else sudo="sudo -n"; fi
    command -v sudo >/dev/null || return 1
  fi
  say "installing the system package $* ${sudo:+with sudo}"
  if command -v apt-get >/dev/null; then
    $sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
  elif command -v dnf >/dev/null; then
    $sudo dnf install -y -q "$@"
  else
    return 1
  fi >/dev/null
}

if ! command -v bwrap >/dev/null && { [ -n "$extra" ] || ! docker info >/dev/null 2>&1; }; then
  install_packages bubblewrap || say "could not install bubblewrap. Runs need it or Docker: see \`research doctor\`."
fi

# The stamp holds the checkout's place too, since a moved virtual environment no longer works.
wanted=$({ pwd; cat pyproject.toml; } | cksum)
for stamp in ".venv/installed$extra" ".venv/installed[dev${extra:+,bench}]"; do
  [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || exit 0
done

python=
for candidate in ${PYTHON:-python3 python3.11 python3.12 python3.13 python3.14}; do
  if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then python=$candidate; break; fi
done
[ -n "$python" ] || { say "this needs Python 3.11 or later. Install it, or set PYTHON."; exit 1; }

if ! .venv/bin/pip --version >/dev/null 2>&1; then
  say "making the virtual environment .venv with $("$python" --version)"
  "$python" -c 'import ensurepip' 2>/dev/null || install_packages python3-venv || true
  "$python" -m venv --clear .venv
fi

say "installing research-harness$extra and its dependencies (Prefect, SciPy, Arrow and others) into .venv"
# Without bytecode, Prefect can take twice as long to start. uv does not read pip's settings, such as a mirror.
{ command -v uv >/dev/null && uv pip install --quiet --compile-bytecode --python .venv/bin/python --editable ".$extra"; } ||
  .venv/bin/pip install --quiet --disable-pip-version-check --editable ".$extra"
.venv/bin/python -m compileall -q research deployments flows tasks
echo "$wanted" >".venv/installed$extra"
say "done. The command is .venv/bin/research"
