#!/bin/sh
set -e
sed 's/-lt/-le/' /app/sum.sh >/tmp/sum.sh
cat /tmp/sum.sh >/app/sum.sh
