#!/bin/sh
# Installs Claude Code and ClawTeam into a temporary folder, and runs a command offline with that in $SWARM_PEERS.
# Set SWARM_PEERS to a folder of your own to keep the installation.
set -e
sh scripts/need.sh npm:npm ip:iproute2
if [ -z "$SWARM_PEERS" ]; then
    SWARM_PEERS=$(mktemp -d)
    trap 'rm -rf "$SWARM_PEERS"' EXIT
fi
export SWARM_PEERS
[ -d "$SWARM_PEERS/cc" ] || npm install --silent --prefix "$SWARM_PEERS/cc" @anthropic-ai/claude-code
if [ ! -d "$SWARM_PEERS/ct" ]; then
    .venv/bin/python -m venv "$SWARM_PEERS/ct"
    "$SWARM_PEERS/ct/bin/pip" install --quiet --disable-pip-version-check clawteam
fi
sh scripts/offline.sh "$@"
