#!/bin/sh
# Runs the recovery cases on real servers. Arguments go to `go test`, as in: run.sh -run 'TestR[1-6]_'
#
#   DM_MASTER, DM_WORKER, DMCTL, TIDB_SERVER, MYSQLD
#       programs to use, by absolute path, in place of those that this checkout builds or finds
#   DM_AFTER_UNLOCK, DM_AFTER_RELEASE
#       shell commands for a master that needs a follow-up: the first runs after a case's last unlock,
#       the second once the held rows have arrived. In them `dmctl` reaches the cluster, $TASK and
#       $LOCK name the case's, and $SKIPPED lists the shards ruled skip, as source:database:table.
#   DM_TEST_PATIENCE   how long a wait may last (90s)
#   DM_TEST_LOGS       a directory that keeps the logs of failed cases
set -eu
cd "$(dirname "$0")/../.."

needs=mysqld
[ -n "${DM_MASTER:-}" ] || needs="$needs bin/dm-master"
[ -n "${DM_WORKER:-}" ] || needs="$needs bin/dm-worker"
[ -n "${DMCTL:-}" ] || needs="$needs bin/dmctl"
[ -n "${TIDB_SERVER:-}" ] || needs="$needs bin/tidb-server"
# shellcheck disable=SC2086 # one target per word
make --no-print-directory $needs

exec go test -tags integration -count=1 -timeout 30m -v ./tests/shardddl_optimistic_single_source "$@"
