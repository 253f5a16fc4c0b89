#!/usr/bin/env bash
# `cargo check` for the platforms whose code differs from Linux's.
set -euxo pipefail

# conda-forge has the standard library of both targets for this release.
rust=1.94.0
rm -rf "$TOOLS/rust"
micromamba create --quiet --yes --prefix "$TOOLS/rust" --override-channels --channel conda-forge --no-deps \
  rust{,-std-x86_64-unknown-linux-gnu,-std-aarch64-apple-darwin,-std-x86_64-pc-windows-msvc}="$rust"

# A check links nothing, so the dependencies' C code, which needs each platform's SDK, is left out.
export PATH=$TOOLS/rust/bin:$PATH TARGET_CC=true TARGET_AR=$PWD/.ci/empty-archive.sh
nice cargo check --locked --target-dir target/other --target aarch64-apple-darwin --target x86_64-pc-windows-msvc
