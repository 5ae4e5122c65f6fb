#!/bin/sh
set -e
tr '[:upper:]' '[:lower:]' </app/names.txt | sort -u >/tmp/names.txt
cat /tmp/names.txt >/app/names.txt
