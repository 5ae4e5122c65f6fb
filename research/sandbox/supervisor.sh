# Process 1 of a sandbox, in any POSIX shell. It runs the commands that arrive on stdin, and marks on
# stdout the instants at which each starts and ends. Its arguments are counter files to report around each.
#
# A request is a line "KEY OPENING TOKEN INPUT_BYTES", then words, then a line ".". A word is any "+" lines
# and one "=" line, which are joined by newlines. The words are NAME=value pairs, "--", and the argument vector.
# They are never parsed as shell code. An empty line stops the command that is running.
#
# Commands can reach this process's streams through /proc. With a KEY other than "-", that gains them nothing:
# each request must repeat the first one's KEY, and TOKEN is printed only once all other processes are killed.
unset _r_key _r_folder
_r_counters=$*
_r_newline='
'
_r_report() {
  for _r_file in $_r_counters; do
    [ -r "$_r_file" ] && while read -r _r_line; do
      echo "$1 ${_r_file##*/} $_r_line"
    done <"$_r_file"
  done
}
trap : INT
exec 3<&0
# Docker leaves this file empty when networking is off.
[ -s /etc/hosts ] || { echo "127.0.0.1 localhost sandbox" >/etc/hosts; } 2>/dev/null

while read -r _r_given _r_opening _r_token _r_input; do
  [ -n "$_r_given" ] || continue
  [ "$_r_given" = "${_r_key:=$_r_given}" ] || { echo "a command wrote to its input" >&2; exit 1; }
  set --
  _r_word=
  while IFS= read -r _r_line; do
    case $_r_line in
      +*) _r_word=$_r_word${_r_line#?}$_r_newline ;;
      =*) set -- "$@" "$_r_word${_r_line#?}"; _r_word= ;;
      *) break ;;
    esac
  done
  if [ "$_r_input" -gt 0 ]; then
    shift
    echo "$_r_opening start"
    head -c "$_r_input" | "$@"
  else
    # Stdin closes when the harness dies, and then nothing may run on.
    (read -r _r_line <&3; kill -9 -1) &
    _r_report "$_r_opening"
    (
      { echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
      while [ "$1" != -- ]; do export "$1"; shift; done
      shift
      [ -z "$_r_folder" ] || { cd "$_r_folder" 2>/dev/null || cd /; unset _r_folder; }
      echo "$_r_opening start"
      exec "$@"
    ) </dev/null 3<&-
  fi
  _r_exit=$?
  [ "$_r_key" != - ] || echo "$_r_token exit $_r_exit"
  set -- /proc/[0-9]*
  { kill -9 -1; wait; } 2>/dev/null
  [ "$_r_key" = - ] || echo "$_r_token exit $_r_exit"
  echo "$_r_token processes $#"
  _r_report "$_r_token"
  echo "$_r_token done"
  echo "$_r_token done" >&2
done
