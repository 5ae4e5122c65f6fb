#!/usr/bin/env bash
# Runs a command beside a private Docker engine that holds the tests' image, then removes both.
# Needs root, Debian's docker.io and busybox-static. Usage: infra/test-engine.sh COMMAND...
# With --restartable it prints the address, and starts the engine again for each line on stdin.
set -euo pipefail

dir=$(mktemp -d /tmp/research-engine.XXXXXX)
chmod 755 "$dir"
export DOCKER_HOST="unix://$dir/docker.sock" RESEARCH_TEST_IMAGE=research-test:busybox

start() {
  rm -f "$dir/pid" "$dir/exec/containerd/containerd.pid"
  PATH="/usr/sbin:/usr/bin:$PATH" dockerd --bridge=none --iptables=false --ip-forward=false --ip-masq=false \
    --config-file "$dir/daemon.json" --data-root "$dir/data" --exec-root "$dir/exec" --pidfile "$dir/pid" \
    -H "$DOCKER_HOST" >"$dir/log" 2>&1 </dev/null &
  engine=$!
  until docker info >/dev/null 2>&1; do
    kill -0 "$engine" 2>/dev/null || { cat "$dir/log" >&2; exit 1; }
    sleep 0.2
  done
}
stop() {
  kill "$engine" 2>/dev/null && wait "$engine" || true
  umount "$dir/exec/netns/default" "$dir/data" 2>/dev/null || true
  rm -rf "$dir"
}
echo '{}' >"$dir/daemon.json"
trap stop EXIT
start

# The image is made here, so the tests need no registry.
mkdir -p "$dir/root/bin" "$dir/root/etc" "$dir/root/tmp"
chmod 1777 "$dir/root/tmp"
cp /bin/busybox "$dir/root/bin/"
for applet in $(/bin/busybox --list); do
  [ "$applet" = busybox ] || ln -s busybox "$dir/root/bin/$applet"
done
tar -C "$dir/root" -c . | docker import - "$RESEARCH_TEST_IMAGE" >/dev/null

if [ "$1" = --restartable ]; then
  echo "$DOCKER_HOST"
  while read -r _; do start; echo started; done
else
  "$@"
fi
