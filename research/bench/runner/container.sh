# The harness's own work in a task's sandbox, in any POSIX shell. The first argument says which.
action=$1
shift
umask 022

is_empty() {
  for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    if [ -e "$entry" ] || [ -L "$entry" ]; then return 1; fi
  done
}

# Leaves a real, empty folder, whatever was there. A mount can be emptied but not removed.
empty() {
  if [ -L "$1" ] || { [ -e "$1" ] && [ ! -d "$1" ]; }; then rm -f "$1"; fi
  if [ -d "$1" ] && ! { [ -r "$1" ] && [ -w "$1" ] && [ -x "$1" ] && is_empty "$1"; }; then
    chmod -R u+rwx "$1"
    rm -rf "$1"
  fi 2>/dev/null
  case $1 in /logs/*) mode=777 ;; *) mode=755 ;; esac
  if [ -d "$1" ]; then chmod $mode "$1"; else mkdir -p -m $mode "$1"; fi
  [ ! -L "$1" ] && [ -d "$1" ] && is_empty "$1" || { echo "$1 cannot be emptied" >&2; return 1; }
}

case $action in
  prepare)
    mkdir -p "$@" && chmod 777 "$@" || exit
    command -v stat || { echo "there is no stat" >&2; exit 1; }
    command -v bash || command -v sh
    echo "$PATH"
    for place in /tests /solution; do is_empty $place || echo $place; done
    ;;
  unpack)
    cd /
    if [ -L /logs ] || [ ! -d /logs ]; then rm -f /logs; fi
    [ -d "$1" ] || mkdir -p "$1"
    shift
    failed=
    for place; do empty "$place" || failed=1; done
    [ -n "$failed" ] || tar -xf - || failed=1
    cat >/dev/null
    [ -z "$failed" ]
    ;;
  pack)
    place=$1
    shift
    # The harness applies the patterns again, since not every tar takes them.
    [ $# = 0 ] || tar --exclude=x -cf /dev/null /dev/null 2>/dev/null || set --
    if [ -e "$place" ]; then tar -cf - -C / "$@" "./${place#/}"; fi
    ;;
  read)
    for place; do
      if [ -f "$place" ]; then
        echo "$place"
        exec cat "$place"
      fi
    done
    ;;
esac
