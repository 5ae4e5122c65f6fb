total=0
next=1
while [ "$next" -lt "$1" ]; do
  total=$((total + next))
  next=$((next + 1))
done
echo "$total"
