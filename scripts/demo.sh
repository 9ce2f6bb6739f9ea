#!/usr/bin/env bash
# Builds, signs, verifies and runs the starter, and builds its site, all inside ./demo.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
demo=${DEMO_DIR:-$root/demo}

mkdir -p "$demo"
cd "$demo"
if [ -n "$(ls -A)" ] && [ ! -d venv ]; then
  echo "$demo holds other files, and the demo replaces what it finds. Name an empty folder." >&2
  exit 2
fi
echo "Installing mobpack into $demo/venv"
"${PYTHON:-python3}" -m venv venv
venv/bin/python -m pip install --quiet "$root"
export PATH="$demo/venv/bin:$PATH"
export MOBPACK_HOME="$demo/home" # so that your own trust store and runs stay as they are
rm -rf team site me.key me.key.pub home/config

if [ -n "${ANTHROPIC_API_KEY:-}" ]; then
  model=anthropic/claude-sonnet-4-6
elif [ -n "${OPENAI_API_KEY:-}" ]; then
  model=openai/gpt-5.5
elif [ -n "${GEMINI_API_KEY:-}" ]; then
  model=gemini/gemini-3.5-flash
elif echo "No provider key is set, so this gets a model to run on this machine." &&
  python -m pip install --quiet "${root}[local]" && python "$root/scripts/fetch_model.py"; then
  model=local
else
  model=rehearsal
  echo "No model can be downloaded, so this uses --model rehearsal and no model runs."
  echo "Set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY for real answers."
fi

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}
show mobpack init team
show mobpack keygen -o me.key
show mobpack build team -o team.mobpack
show mobpack sign team.mobpack --key me.key
show mobpack trust add me.key.pub
show mobpack verify team.mobpack
show mobpack run team.mobpack --prompt "Checkout errors doubled after 14:00" --model "$model"
show mobpack web build team.mobpack -o site

printf '\nTo open the site: %s web serve %s\n' "$demo/venv/bin/mobpack" "$demo/site"
