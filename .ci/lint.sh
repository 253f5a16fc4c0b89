#!/usr/bin/env bash
# Lints all that is not Rust, and checks the types of what is not a test.
set -euxo pipefail

git ls-files -z '*.py' | xargs -0 ruff check
git ls-files -z '*.py' | xargs -0 ruff format --check
git ls-files -z '*.js' '*.jsx' '*.mjs' | xargs -0 npx eslint --max-warnings 0
git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
actionlint

# A folder at a time, since scripts in different folders may share a name.
for folder in $(git ls-files '*.py' ':!tests' | cut -d / -f 1 | sort -u); do
  git ls-files -z "$folder*.py" ':!*/test_*.py' | xargs -0 --no-run-if-empty mypy --strict
done
npx tsc
