#!/bin/sh
if [ "$(cat /app/answer.txt)" = cedar ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
