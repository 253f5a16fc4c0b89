#!/usr/bin/env bash
# Usage: root.sh BINARY DIR
# Lays out the image's file system: the binary, the libraries that it links, and the CA certificates.
set -euo pipefail
binary=$1 root=$2

install -D "$binary" "$root/dsh-exporter"
for file in $(ldd "$binary" | grep -o '/[^ ]*') /etc/ssl/certs/ca-certificates.crt; do
  install -D "$file" "$root$file"
done
install -d -m 1777 "$root/tmp"
