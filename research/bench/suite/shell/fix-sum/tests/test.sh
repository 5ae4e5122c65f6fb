#!/bin/sh
sums=$(for n in 0 1 7 100; do sh /app/sum.sh $n; done | tr '\n' ' ')
if [ "$sums" = "0 1 28 5050 " ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
