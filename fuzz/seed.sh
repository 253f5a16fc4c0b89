#!/usr/bin/env bash
# Fills fuzz/corpus from the recordings and the seeds. Needs zstd.
set -euo pipefail
cd "$(dirname "$0")"
mkdir -p corpus/{lines,frames,config,ingest}
cp -r seeds/{tokens,replies} corpus
cp seeds/config/* ../src/price/deepseek.toml corpus/config
cp seeds/*.jsonl corpus/lines
cp seeds/*.jsonl corpus/frames

number=0
while IFS= read -r -d '' log; do
    number=$((number + 1))
    head -c 8192 "$log" >"corpus/frames/recording-$number"
    # A torn log decodes only in part. Long strings are cut, so that mutations go to the structure.
    { zstd -dcfq "$log" 2>/dev/null || true; } |
        sed -E 's/([,:[]"[^"\\]{0,48})([^"\\]|\\.){24,}"/\1"/g' >"corpus/lines/recording-$number"
done < <(find ../tests/recordings -path '*/sessions/*' -name 'session*.jsonl*' -print0)
cp corpus/lines/* corpus/ingest
gzip <seeds/session.jsonl >corpus/ingest/gzip
