#!/usr/bin/env bash
# Builds, signs, verifies and runs a team on a document, and builds its page, all inside ./demo.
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
rm -rf review results me.key me.key.pub home/config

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
cat > lease.md <<'END'
# Rent

The rent is 900 euros a month. The landlord may raise it at any time, by any amount.

# Repairs

The tenant pays for all repairs, including those to the roof.
END
show mobpack init review --template document-review
show mobpack keygen -o me.key
show mobpack build review -o review.mobpack --sign me.key
show mobpack trust add me.key.pub
show mobpack verify review.mobpack

# The team asks a question. With no terminal to ask in, its run parks with status 4.
show mobpack run review.mobpack --file doc=lease.md --allow python --model "$model" </dev/null ||
  [ $? -eq 4 ]
run_id=$(python -c "import mobpack; print(mobpack.runs()[0].run_id)")
show mobpack resume "$run_id" --answer "focus=Risks to the tenant" --allow python --output results
show cat results/report.md
show mobpack web build review.mobpack --allow python -o review.html

printf '\nTo use the same team in a browser, open %s\n' "$demo/review.html"
