#!/bin/bash
# Rewrites the generated part of docs/configuration.md from a built broker's table of settings.
set -euo pipefail
cd "$(dirname "$0")/.."

manual=docs/configuration.md
before=$(sed '/^<!-- Generated /,$d' "$manual")
tables=$("${BUILD:-build}/blitzar" --help-markdown)
after=$(sed '1,/^<!-- End of what is generated/d' "$manual")
printf '%s\n\n%s\n%s\n' "$before" "$tables" "$after" >"$manual"
