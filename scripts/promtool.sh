#!/bin/bash
# Puts Prometheus's promtool at build/promtool, unless it is there.
# Installing Debian's package would start a server, so the program is only taken out of it.
set -euo pipefail
cd "$(dirname "$0")/.."

target=$PWD/build/promtool
[[ ! -x $target ]] || exit 0

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if found=$(command -v promtool); then
	:
elif (cd "$scratch" && apt-get download -qq prometheus 2>/dev/null); then
	dpkg-deb --fsys-tarfile "$scratch"/*.deb | tar -x -C "$scratch" ./usr/bin/promtool
	found=$scratch/usr/bin/promtool
elif command -v micromamba >/dev/null; then
	micromamba create --yes --quiet --prefix "$scratch/conda" --channel conda-forge prometheus
	found=$scratch/conda/bin/promtool
else
	echo "The tests need promtool. Put it on PATH, or run 'apt-get update' and try again." >&2
	exit 1
fi

# In one step, since concurrent test runs may look for it.
mkdir -p "$(dirname "$target")"
cp "$found" "$target.$$"
mv "$target.$$" "$target"
