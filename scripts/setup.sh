#!/bin/sh
# Finds a program that the tests need, installs it if there is none, and prints its path.
# Usage: setup.sh mysqld|golangci-lint
set -eu

mysql_version=8.0.33
lint_version=2.12.2
tools=$(cd "$(dirname "$0")/.." && pwd)/.tools

fail() {
	echo "setup: $*" >&2
	exit 1
}

# first prints the path of the first of its arguments that is a program.
first() {
	for candidate in "$@"; do
		command -v "$candidate" && return
	done
	return 1
}

# from_conda installs the package $2 in .tools/$1.
from_conda() {
	command -v micromamba >/dev/null || return 1
	echo "setup: installing $2 in $tools/$1" >&2
	rm -rf "${tools:?}/$1"
	micromamba create --yes --quiet --prefix "$tools/$1" --override-channels --channel conda-forge "$2" >&2
}

# The core packages hold the server alone: they set up no service and no data directory.
from_debian() {
	[ "$(id -u)" = 0 ] && command -v apt-get >/dev/null || return 1
	echo "setup: installing MariaDB's server" >&2
	apt-get update >&2 && apt-get install --yes --no-install-recommends mariadb-server-core mariadb-client-core >&2
}

# internal/testdb looks in the same places, in the same order.
find_mysqld() {
	first mysqld mariadbd "$tools/mysql/bin/mysqld" /usr/sbin/mysqld /usr/sbin/mariadbd
}

case ${1:-} in
mysqld)
	if [ -n "${MYSQLD:-}" ]; then
		first "$MYSQLD" || fail "\$MYSQLD names $MYSQLD, which is not a program"
		exit
	fi
	find_mysqld && exit
	from_conda mysql "mysql-server=$mysql_version" || from_debian || true
	find_mysqld || fail "no MySQL server. Install MySQL 8 or MariaDB (apt-get install mariadb-server, brew install mysql@8.4)," \
		"or install micromamba and run this again, or set MYSQLD to a server's path."
	;;
golangci-lint)
	first "${GOLANGCI_LINT:-$tools/lint/bin/golangci-lint}" && exit
	[ -z "${GOLANGCI_LINT:-}" ] || fail "\$GOLANGCI_LINT names $GOLANGCI_LINT, which is not a program"
	if golangci-lint --version 2>/dev/null | grep -q 'version v\{0,1\}2\.'; then
		first golangci-lint
		exit
	fi
	from_conda lint "golangci-lint=$lint_version" ||
		GOBIN=$tools/lint/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$lint_version" >&2 || true
	first "$tools/lint/bin/golangci-lint" || fail "no golangci-lint. Install version 2, or set GOLANGCI_LINT to its path."
	;;
*)
	fail "usage: $0 mysqld|golangci-lint"
	;;
esac
