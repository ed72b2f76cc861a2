#!/bin/sh
# Finds a program that the tests need, installs it if there is none, and prints its path.
# Usage: setup.sh mysqld|other-mysqlds|pt-online-schema-change|chromium|prometheus|promtool|sysbench|golangci-lint
# other-mysqlds installs every release that internal/testdb names, and prints all but 8.0.33 as a value for $OTHER_MYSQLDS.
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

# from_debian installs packages on the system, which only root may do.
from_debian() {
	[ "$(id -u)" = 0 ] && command -v apt-get >/dev/null || return 1
	echo "setup: installing $*" >&2
	apt-get update >&2 && apt-get install --yes --no-install-recommends --no-upgrade "$@" >&2
}

# refresh_lists renews apt's package lists where it may: a fresh machine's are missing, partial or out of date.
refresh_lists() {
	[ "$(id -u)" != 0 ] || apt-get update >&2
}

# unpack puts the files of the distribution's packages $2... in .tools/$1, which needs no root.
unpack() {
	folder=$tools/$1
	shift
	echo "setup: unpacking $* in $folder" >&2
	rm -rf "$folder"
	mkdir -p "$folder"
	(
		cd "$folder" && apt-get download "$@" >&2 || exit
		for package in ./*.deb; do
			dpkg --extract "$package" . && rm "$package" || exit
		done
	)
}

# unpack_mariadb puts the distribution's MariaDB in .tools/mariadb. Installed, it would displace MySQL.
unpack_mariadb() {
	command -v apt-get >/dev/null || return 1
	refresh_lists || return 1
	libraries=$(apt-cache depends mariadb-server-core | sed -n 's/^ *Depends: <\{0,1\}\(lib[^>]*\).*/\1/p')
	# shellcheck disable=SC2086 # a list of words
	dpkg --status $libraries >/dev/null 2>&1 || from_debian $libraries ||
		fail "MariaDB needs libraries. Run this, then try again: sudo apt-get install" $libraries
	unpack mariadb mariadb-server-core mariadb-client-core && "$mariadb" --version >&2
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
	# The core packages hold the server alone: they set up no service and no data directory.
	from_conda mysql "mysql-server=$mysql_version" || from_debian mariadb-server-core mariadb-client-core || true
	find_mysqld || fail "no MySQL server. Install MySQL 8 or MariaDB (apt-get install mariadb-server, brew install mysql@8.4)," \
		"or install micromamba and run this again, or set MYSQLD to a server's path."
	;;
other-mysqlds)
	for release in mysql57:mysql=5.7 mysql8020:mysql-server=8.0.20 "mysql:mysql-server=$mysql_version" \
		mysql84:mysql-server=8.4.2 mysql9:mysql-server=9.6.0; do
		folder=${release%%:*} package=${release#*:}
		[ -x "$tools/$folder/bin/mysqld" ] || from_conda "$folder" "$package" ||
			fail "no $package. Install micromamba and run this again, or put that server at $tools/$folder/bin/mysqld."
		[ "$folder" = mysql ] || printf %s: "$tools/$folder/bin/mysqld"
	done
	mariadb=$tools/mariadb/usr/sbin/mariadbd
	"$mariadb" --version >/dev/null 2>&1 || unpack_mariadb || fail "no MariaDB. Run apt-get update and try again, or put one at $mariadb."
	echo "$mariadb"
	;;
pt-online-schema-change)
	first "${PT_OSC:-pt-online-schema-change}" && exit
	[ -z "${PT_OSC:-}" ] || fail "\$PT_OSC names $PT_OSC, which is not a program"
	from_debian percona-toolkit || true
	first pt-online-schema-change || fail "no pt-online-schema-change. Install Percona Toolkit" \
		"(sudo apt-get install percona-toolkit, brew install percona-toolkit), or set PT_OSC to the program's path."
	;;
chromium)
	if [ -n "${CHROMIUM:-}" ]; then
		first "$CHROMIUM" || fail "\$CHROMIUM names $CHROMIUM, which is not a program"
		exit
	fi
	first chromium chromium-browser google-chrome && exit
	from_debian chromium fonts-dejavu-core || true
	first chromium || fail "no browser. Install Chromium (sudo apt-get install chromium), or set CHROMIUM to its or Chrome's path."
	;;
prometheus | promtool)
	first "$1" "$tools/prometheus/usr/bin/$1" && exit
	# Installed, Prometheus would run as a service. Later releases have promtool in a package of its own.
	# shellcheck disable=SC2046 # a list of words
	refresh_lists && unpack prometheus prometheus $(apt-cache search --names-only '^promtool$' | cut -d' ' -f1) || true
	first "$tools/prometheus/usr/bin/$1" || fail "no $1. Run apt-get update and try again, or put Prometheus's programs on PATH."
	;;
sysbench)
	first sysbench && exit
	from_debian sysbench || true
	first sysbench || fail "no sysbench. Install it (sudo apt-get install sysbench, brew install sysbench)."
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
	fail "usage: $0 mysqld|other-mysqlds|pt-online-schema-change|chromium|prometheus|promtool|sysbench|golangci-lint"
	;;
esac
