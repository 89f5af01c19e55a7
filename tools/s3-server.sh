#!/usr/bin/env bash
# Put SeaweedFS, the S3 server of the slow tests, into .tools unless `weed` is on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
if command -v weed >/dev/null || [ -x .tools/bin/weed ]; then exit 0; fi
conda=$(command -v micromamba || command -v mamba || command -v conda) || {
  echo "The S3 tests need SeaweedFS. Put weed on PATH, or install micromamba." >&2
  exit 1
}
"$conda" create --quiet --yes --prefix "$PWD/.tools" --channel conda-forge seaweedfs
