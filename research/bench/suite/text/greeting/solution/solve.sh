#!/bin/sh
set -e
echo 'Hello, bench!' >/app/greeting.txt
