#!/bin/sh
answers=$(for year in 1900 1996 2000 2023 2100; do sh /app/leap.sh $year; done | tr '\n' ' ')
if [ "$answers" = "no yes yes no no " ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
