#!/bin/sh
set -e
cat >/app/leap.sh <<'END'
if [ $(($1 % 4 == 0 && ($1 % 100 != 0 || $1 % 400 == 0))) = 1 ]; then echo yes; else echo no; fi
END
