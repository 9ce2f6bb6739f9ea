#!/usr/bin/env bash
# Installs the programs that the tests run, where they are missing.
set -euo pipefail

declare -a missing=() platforms=()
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
command -v WebKitWebDriver >/dev/null || platforms+=(webkit2gtk-driver)
command -v Xvfb >/dev/null || platforms+=(xvfb)
# Windows' Python comes from conda-forge. Without micromamba, its tests are left out.
if [ "$(uname -m)" = x86_64 ] && command -v micromamba >/dev/null; then
  [ -x /usr/lib/wine/wine64 ] || command -v wine >/dev/null || platforms+=(wine64)
  need ld binutils
fi
[ $((${#missing[@]} + ${#platforms[@]})) -eq 0 ] && exit 0

if ! command -v apt-get >/dev/null; then
  echo "The tests need these programs, named as in Debian: ${missing[*]} ${platforms[*]}" >&2
  exit 1
fi
as_root=()
[ "$(id -u)" -eq 0 ] || as_root=(sudo)
echo "Installing: ${missing[*]} ${platforms[*]}"
"${as_root[@]}" apt-get update -qq
install() {
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
}
[ ${#missing[@]} -eq 0 ] || install "${missing[@]}"
[ ${#platforms[@]} -eq 0 ] || install --no-install-recommends "${platforms[@]}"
