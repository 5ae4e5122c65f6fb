#!/bin/sh
left=$(cd /app/notes && find . -type f | sort | while read -r note; do cat "$note"; done | tr '\n' ' ')
if [ "$left" = "Minutes No longer a DRAFT Plan DRAFT " ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
