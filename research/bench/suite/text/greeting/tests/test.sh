#!/bin/sh
if [ "$(cat /app/greeting.txt)" = "Hello, bench!" ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
