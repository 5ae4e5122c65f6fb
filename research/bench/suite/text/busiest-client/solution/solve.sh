#!/bin/sh
set -e
awk '$3 >= 500 { print $1 }' /app/requests.txt | sort | uniq -c | sort -rn | awk 'NR == 1 { print $2 }' >/app/answer.txt
