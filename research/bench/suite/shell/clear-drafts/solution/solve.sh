#!/bin/sh
set -e
find /app/notes -type f | while read -r note; do
  if [ "$(head -n 1 "$note")" = DRAFT ]; then rm "$note"; fi
done
