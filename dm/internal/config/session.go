package config

import (
	"regexp"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

var variableName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)

// managedVariables are set by the program, because exact replication depends on them.
var managedVariables = map[string]bool{
	"sql_mode": true, "time_zone": true, "foreign_key_checks": true, "autocommit": true, "sql_quote_show_create": true,
	"charset": true, "character_set_client": true, "character_set_connection": true, "character_set_results": true,
	"collation_connection": true,
}

// SessionVariables returns the entries of `session` that are to be set, by lower-case name.
func (d DB) SessionVariables() (map[string]string, error) {
	variables := make(map[string]string, len(d.Session))
	for name, value := range d.Session {
		if !variableName.MatchString(name) {
			return nil, dmerr.BadConfig.New("session: %q is not the name of a variable", name).
				Fix("Write the bare name, such as tidb_txn_mode.")
		}
		if strings.Contains(value, `\`) {
			return nil, dmerr.BadConfig.New("session: the value of %s has a backslash, which each SQL mode reads differently", name).
				Fix("Set that variable globally on the server.")
		}
		if name = strings.ToLower(name); !managedVariables[name] {
			variables[name] = value
		}
	}
	return variables, nil
}
