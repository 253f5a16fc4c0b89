#!/usr/bin/env bash
# Usage: archive.sh BINARY TAG TARGET OUT
# Packs one platform's release. Run it at the top of the checkout.
set -euo pipefail
binary=$1 tag=$2 name=dsh-exporter-$2-$3 out=$4

version=$("$binary" --version)
if [[ $version != "dsh-exporter ${tag#v}" ]]; then
  echo "the tag is $tag, but the binary is $version" >&2
  exit 1
fi

mkdir -p "$out/$name/completions"
cp -R "$binary" LICENSE deploy/systemd deploy/launchd "$out/$name"
for shell in bash fish powershell zsh; do
  "$binary" completions "$shell" >"$out/$name/completions/dsh-exporter.$shell"
done
tar -C "$out" -czf "$out/$name.tar.gz" "$name"
