#!/bin/sh
# Runs a command with a small model and llama.cpp's server in $SWARM_LOCAL_MODEL, unless $URL names a server.
# Set SWARM_LOCAL_MODEL to a folder of your own to keep the 270 MB download.
set -e
[ -z "$URL" ] || exec "$@"
if [ -z "$SWARM_LOCAL_MODEL" ]; then
    SWARM_LOCAL_MODEL=$(mktemp -d)
    trap 'rm -rf "$SWARM_LOCAL_MODEL"' EXIT
fi
export SWARM_LOCAL_MODEL
PATH=$SWARM_LOCAL_MODEL/llama/bin:$PATH
if ! command -v llama-server >/dev/null; then
    command -v micromamba >/dev/null || { echo "Install llama.cpp or micromamba, or give URL=http://..." >&2; exit 1; }
    micromamba create --quiet --yes --prefix "$SWARM_LOCAL_MODEL/llama" --channel conda-forge 'llama.cpp=*=cpu*'
fi
if [ ! -f "$SWARM_LOCAL_MODEL/smol.gguf" ]; then
    .venv/bin/python -m venv "$SWARM_LOCAL_MODEL/venv"
    "$SWARM_LOCAL_MODEL/venv/bin/pip" install --quiet --disable-pip-version-check 'gguf>=0.19' numpy huggingface_hub
    "$SWARM_LOCAL_MODEL/venv/bin/python" scripts/smollm_to_gguf.py "$SWARM_LOCAL_MODEL/smol.gguf"
fi
SWARM_LLAMA_SERVER=$(command -v llama-server) "$@"
