#!/bin/sh
# Installs the real programs that tests/peers runs: Gitea and Mailpit from conda-forge into
# $HOOKLEDGER_PEERS_DIR, and the others from the system's package manager.
set -eu
here=$(dirname "$0")
prefix=${HOOKLEDGER_PEERS_DIR:-$here/../../.peers}/conda

if [ ! -x "$prefix/bin/gitea" ] || [ ! -x "$prefix/bin/mailpit" ]; then
    if ! command -v micromamba >/dev/null 2>&1; then
        echo "Gitea and Mailpit come from conda-forge. Install micromamba, then run this again." >&2
        exit 1
    fi
    echo "Installing Gitea and Mailpit from conda-forge into $prefix"
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge gitea mailpit
fi

# Debian's Alertmanager reads its templates from /usr/share, so it cannot be unpacked elsewhere.
"$here/install-programs.sh" prometheus alertmanager chromium
