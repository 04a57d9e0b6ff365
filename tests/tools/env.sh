# shellcheck shell=bash
# Source this from bash to put the pinned tools on PATH and to name the caches.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
tools=$root/.tools
cache=${XDG_CACHE_HOME:-$HOME/.cache}/hookspan

export PATH=$tools/bin:$PATH
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$cache/target}
export UV_CACHE_DIR=$cache/uv RATTLER_CACHE_DIR=$cache/conda
export SAM_CLI_TELEMETRY=0 AWS_EC2_METADATA_DISABLED=true
# cargo-lambda links with the Zig that was installed beside it.
export CARGO_ZIGBUILD_PYTHON_PATH=$tools/cargo-lambda/bin/python
# sam keeps its own state here, where the installer has turned its check for new versions off.
export __SAM_CLI_APP_DIR=$tools/sam
