#!/bin/sh
# Runs a command in a network namespace of its own, which has only loopback. Linux only.
[ "$(id -u)" = 0 ] || user="--user --map-current-user --keep-caps"
exec unshare $user --net sh -c 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"' sh "$@"
