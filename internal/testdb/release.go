package testdb

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/shardmerge/dm/internal/proc"
)

// Release names one of the servers that `make mysqlds` installs in .tools/.
type Release string

// The supported upstreams. MySQL 8.0.20 is there because its table maps differ from later ones.
const (
	MySQL57   Release = "5.7"
	MySQL8020 Release = "8.0.20"
	MySQL8033 Release = "8.0.33"
	MySQL84   Release = "8.4"
	MySQL9    Release = "9"
	MariaDB   Release = "mariadb"
)

// Releases lists them all.
var Releases = []Release{MySQL57, MySQL8020, MySQL8033, MySQL84, MySQL9, MariaDB}

// installed is where scripts/setup.sh puts each, under .tools/.
var installed = map[Release]string{
	MySQL57:   "mysql57/bin/mysqld",
	MySQL8020: "mysql8020/bin/mysqld",
	MySQL8033: "mysql/bin/mysqld",
	MySQL84:   "mysql84/bin/mysqld",
	MySQL9:    "mysql9/bin/mysqld",
	MariaDB:   "mariadb/usr/sbin/mariadbd",
}

func (r Release) program() (string, error) {
	place, known := installed[r]
	if !known {
		return "", fmt.Errorf("no server release %q: there are %q", r, Releases)
	}
	root, err := proc.Checkout()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, ".tools", place)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("release %s is not installed; run `make mysqlds`: %w", r, err)
	}
	return path, nil
}
