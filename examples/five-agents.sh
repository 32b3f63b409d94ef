#!/bin/sh
# five-agents.sh TASKS: in a checkout, gives each line of the file TASKS to an agent in a worktree of its own, and asks
# you which results to take. docs/guides/five-agents.md explains it.
set -eu
[ $# -eq 1 ] || { echo 'usage: five-agents.sh TASKS' >&2; exit 2; }
batch=task-$(date +%m%d-%H%M%S)

ids=
count=0
while IFS= read -r task || [ -n "$task" ]; do
  [ -n "$task" ] || continue
  count=$((count + 1))
  slipway launch --id "$batch-$count" --label "batch=$batch" --executor worktree --agent claude --prompt "$task" </dev/null
  ids="$ids $batch-$count"
done <"$1"

while slipway list --label "batch=$batch" && echo 'Steer one as NUMBER TEXT, or press Enter to wait for all:' &&
  read -r number text && [ -n "$number" ]; do
  slipway send --now "$batch-$number" -- "$text" || true
done

# A launch that failed still has its snapshot.
slipway wait $ids || true
for id in $ids; do
  echo "$id"
  slipway diff "$id" --stat || true
done

echo 'Which numbers do you take? The others are dropped:'
read -r taken
for number in $taken; do
  slipway apply "$batch-$number"
done
slipway rm --force $ids
