#!/usr/bin/env bash
# Stands in for the archiver in other-targets.sh. For Windows, the cc crate insists that its output exists.
for argument; do
  if [[ $argument == -out:* ]]; then touch "${argument#-out:}"; fi
done
