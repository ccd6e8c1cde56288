#!/usr/bin/env bash
# Compares three methods over three seeds, is interrupted, goes on, and reports. The budget is too small to rank them.
set -euo pipefail
compare=(habitus compare "$(dirname "$0")/two_sides.yaml" --vary default_policy.kind=none,rpo,mdlc --seeds 3 --out runs/three)

"${compare[@]}" &
comparing=$!
until compgen -G 'runs/three/*/*/summary.json' > /dev/null; do
    kill -0 "$comparing"
    sleep 0.2
done
kill "$comparing"  # As Ctrl-C would. Runs that are training take a checkpoint.
wait "$comparing" || [ $? = 143 ]

"${compare[@]}"
habitus report runs/three
ls runs/three/report/report.html
