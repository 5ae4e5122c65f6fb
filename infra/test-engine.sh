#!/usr/bin/env bash
# Runs a command beside a private Docker engine that holds the tests' image, then removes both.
# Needs root, Debian's docker.io and busybox-static. Usage: infra/test-engine.sh COMMAND...
set -euo pipefail

dir=$(mktemp -d /tmp/research-engine.XXXXXX)
chmod 755 "$dir"
export DOCKER_HOST="unix://$dir/docker.sock" RESEARCH_TEST_IMAGE=research-test:busybox

echo '{}' >"$dir/daemon.json"
PATH="/usr/sbin:/usr/bin:$PATH" dockerd --bridge=none --iptables=false --ip-forward=false --ip-masq=false \
  --config-file "$dir/daemon.json" --data-root "$dir/data" --exec-root "$dir/exec" --pidfile "$dir/pid" \
  -H "$DOCKER_HOST" >"$dir/log" 2>&1 &
engine=$!
stop() {
  kill "$engine" 2>/dev/null && wait "$engine" || true
  umount "$dir/exec/netns/default" 2>/dev/null || true
  rm -rf "$dir"
}
trap stop EXIT

for _ in $(seq 150); do
  docker info >/dev/null 2>&1 && break
  kill -0 "$engine" 2>/dev/null || { cat "$dir/log" >&2; exit 1; }
  sleep 0.2
done

# The image is made here, so the tests need no registry.
mkdir -p "$dir/root/bin" "$dir/root/etc" "$dir/root/tmp"
chmod 1777 "$dir/root/tmp"
cp /bin/busybox "$dir/root/bin/"
for applet in $(/bin/busybox --list); do
  [ "$applet" = busybox ] || ln -s busybox "$dir/root/bin/$applet"
done
tar -C "$dir/root" -c . | docker import - "$RESEARCH_TEST_IMAGE" >/dev/null

"$@"
