#!/bin/sh
# Builds the programs of the previous release into bin/previous, from this repository's history.
set -eu

release=92fbe53570ea602ea40b280e01c5d113c1fd253c
cd "$(dirname "$0")/.."
out=$PWD/bin/previous

[ -n "${PREVIOUS_DM_MASTER:-}" ] && [ -n "${PREVIOUS_DM_WORKER:-}" ] && [ -n "${PREVIOUS_DMCTL:-}" ] && exit
[ "$(cat "$out/release" 2>/dev/null)" = $release ] && exit
if ! git cat-file -e "$release^{commit}" 2>/dev/null; then
	echo "build-previous: this checkout lacks commit $release. Run git fetch --unshallow, or name that release's" \
		"programs in PREVIOUS_DM_MASTER, PREVIOUS_DM_WORKER and PREVIOUS_DMCTL." >&2
	exit 1
fi

tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
git archive $release | tar -x -C "$tree"
go build -C "$tree" -trimpath -o "$out/" ./cmd/...
echo $release >"$out/release"
