#!/bin/sh
# Installs the missing ones of the given PROGRAM:PACKAGE pairs, or names the command that would.
missing=
for pair in "$@"; do
    PATH=$PATH:/usr/sbin command -v "${pair%%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
[ -n "$missing" ] || exit 0

echo "Installing:$missing"
if command -v apt-get >/dev/null; then
    advice="sudo apt-get install$missing"
    if [ "$(id -u)" = 0 ]; then sudo=; elif [ -t 0 ]; then sudo=sudo; else sudo="sudo -n"; fi
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null && exit 0
elif command -v brew >/dev/null; then
    advice="brew install$missing"
    brew install $missing && exit 0
else
    advice="your package manager's install command for:$missing"
fi
echo "That could not be installed from here. Run $advice, then try again." >&2
exit 1
