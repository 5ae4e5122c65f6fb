#!/bin/sh
names=$(cat /app/names.txt)
folded=$(echo "$names" | tr '[:upper:]' '[:lower:]')
lower=0 distinct=0 ordered=0
if [ "$(echo "$folded" | sort -u | tr '\n' ' ')" = "elm fir oak pine yew " ]; then
  [ "$names" = "$folded" ] && lower=1
  [ -z "$(echo "$folded" | sort | uniq -d)" ] && distinct=1
  [ "$folded" = "$(echo "$folded" | sort)" ] && ordered=1
fi
printf '{"reward": %d, "lower": %d, "distinct": %d, "ordered": %d}\n' \
  $((lower * distinct * ordered)) $lower $distinct $ordered >/logs/verifier/reward.json
