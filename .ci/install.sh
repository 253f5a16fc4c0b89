#!/usr/bin/env bash
# Installs what the linters and the tests need: Debian's packages on the machine, the rest in $TOOLS.
set -euxo pipefail

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
  bubblewrap ca-certificates chromium fonts-inter iproute2 python3-venv shellcheck strace systemd util-linux zstd

python3 -m venv "$TOOLS/python"
git ls-files '*requirements*.txt' | sed 's/^/--requirement=/' | xargs "$TOOLS/python/bin/pip" install --quiet

git ls-files package.json '*/package.json' | while read -r manifest; do
  (cd "$(dirname "$manifest")" && npm install --no-save --no-audit --no-fund)
done

rm -rf "$TOOLS/conda"
micromamba create --quiet --yes --prefix "$TOOLS/conda" --override-channels --channel conda-forge \
  actionlint=1.7.12 docker-compose=5.5.1 kubernetes-helm=4.2.0

# Each release of the harness that a test names.
git grep --no-color -hoE '0\.[0-9]+\.[0-9]+rc[0-9]+' -- 'tests/*.py' | sort -u |
  xargs -n 1 python3 "$SHARED/recorder/record.py" --harness

bash "$SHARED/backends/install.sh" "$TOOLS" prometheus promtool victoria-metrics vmagent alertmanager otelcol
