#!/usr/bin/env bash
# Installs the programs that the tests run, where they are missing.
set -euo pipefail

declare -a missing=()
need() { command -v "$1" >/dev/null || missing+=("$2"); }

need chromium chromium
need firefox-esr firefox-esr
need node nodejs
need npm npm
need nats-server nats-server
need docker-registry docker-registry
need zstd zstd
need ssh-keygen openssh-client
need openssl openssl
need ip iproute2
need git git
need curl curl
[ ${#missing[@]} -eq 0 ] && exit 0

if ! command -v apt-get >/dev/null; then
  echo "The tests need these programs, named as in Debian: ${missing[*]}" >&2
  exit 1
fi
as_root=()
[ "$(id -u)" -eq 0 ] || as_root=(sudo)
echo "Installing: ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
