#!/usr/bin/env bash
# Rebuilds tests/recordings. Unmasked recordings go to RAW, which must be outside the repository;
# those already there are used again.
set -euo pipefail

raw=${1:?usage: make_recordings.sh RAW}
repo=$(cd "$(dirname "$0")/.." && pwd)
recorder=${RECORDER:-$repo/../shared/recorder}
cache=$HOME/.cache/dsh-recorder
# The recorder installs Node there if the one on PATH is too old.
PATH=$cache/node/bin:$PATH

scenarios=(abort basic compaction crash errors fork inject model-switch prompt-change prune resume subagent todo
  uncompressed unicode)
writers=("$cache"/{0.1.1rc1,0.1.5rc1,0.2.1rc2}/js)
# 0.1.1 has no sessionStats. 0.1.2 has, and writes the same format.
v0_stats=0.1.2rc1

offline() { unshare --map-root-user --net "$@"; }

figures() { offline node "$repo/tools/harness_figures.mjs" "$1" "${writers[@]}" "$cache/$v0_stats/js"; }

# Derives every figure from the masked store, and fails unless the unmasked one gives the same.
derive() {
  local original=$1 masked=$2
  offline node "$recorder/oracle.mjs" "$masked" "${writers[@]}"
  cmp "$original/sessions.jsonl" "$masked/sessions.jsonl"
  cmp "$original/requests.jsonl" "$masked/requests.jsonl"
  figures "$masked" >"$masked/harness.jsonl"
  figures "$original" | cmp - "$masked/harness.jsonl"
}

build() {
  local format=$1 release=$2 scenario original masked stage
  for scenario in "${@:3}"; do
    echo "$format/$scenario"
    original=$raw/$release/$scenario masked=$repo/tests/recordings/$format/$scenario
    [[ -d $original ]] ||
      python "$recorder/record.py" --harness "$release" --scenario "$scenario" --seed 7 --out "$original"
    rm -rf "$masked"
    python "$repo/tools/mask_recording.py" "$original" "$masked"
    for stage in . before after; do
      if [[ -d $masked/$stage/sessions ]]; then derive "$original/$stage" "$masked/$stage"; fi
    done
  done
}

for release in 0.1.1rc1 $v0_stats 0.1.5rc1 0.2.1rc2; do python "$recorder/record.py" --harness "$release"; done
build v0 0.1.1rc1 "${scenarios[@]}"
build v3 0.1.5rc1 "${scenarios[@]}" image upgrade
build v4 0.2.1rc2 "${scenarios[@]}" image upgrade
