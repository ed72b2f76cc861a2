package precheck

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

func TestGrants(t *testing.T) {
	table := schema.Name{Schema: "db_1", Table: "t`x"}
	for _, c := range []struct {
		lines []string
		want  bool
	}{
		{[]string{"GRANT RELOAD, SELECT ON *.* TO `u`@`%`"}, true},
		{[]string{"GRANT ALL PRIVILEGES ON `db%`.* TO 'u'@'%' WITH GRANT OPTION"}, true},
		{[]string{"GRANT SELECT,INSERT ON db_1.* TO 'u'@'%'"}, true},
		{[]string{"GRANT SELECT ON `db\\_1`.* TO `u`@`%`"}, true},
		{[]string{"GRANT SELECT ON `db\\_`.* TO `u`@`%`"}, false},
		{[]string{"GRANT SELECT ON `db_1`.`t``x` TO `u`@`%`"}, true},
		{[]string{"GRANT SELECT ON `db_1`.`other` TO `u`@`%`"}, false},
		{[]string{"GRANT SELECT (`a`, `b`), INSERT ON `db_1`.`t``x` TO `u`@`%`"}, false},
		{[]string{"GRANT USAGE ON *.* TO `u`@`%`", "GRANT `select`@`%` TO `u`@`%`", "GRANT PROXY ON ``@`` TO `u`@`%`"}, false},
		{[]string{"GRANT SELECT ON *.* TO `u`@`%`", "REVOKE SELECT ON `db_1`.* FROM `u`@`%`"}, false},
		{[]string{"GRANT SELECT ON *.* TO `u`@`%`", "REVOKE SELECT ON `db_2`.* FROM `u`@`%`"}, true},
	} {
		var g grants
		for _, line := range c.lines {
			if rule, ok := parseGrant(line); ok {
				g.rules = append(g.rules, rule)
			}
		}
		require.Equal(t, c.want, g.allow(table, "SELECT"), "%q", c.lines)
	}
}

func TestReportIsBounded(t *testing.T) {
	f := findings{ignores: func(item string) bool { return item == "version" }}
	require.Equal(t, Report{Passed: true}, f.report(Options{}))
	f.add(failure, itemVersion, "source a", "ignored", "none")
	f.add(warning, itemTableSchema, "source b", "second", "mend b")
	f.add(warning, itemTableSchema, "source a", "first", "mend a")
	require.Equal(t, Report{Passed: true, Text: "warning [table_schema] source a: first\n  remedy: mend a\n" +
		"1 more warning not shown; `check-task --warn 2` lists all\n0 errors, 2 warnings"}, f.report(Options{Warnings: 1}))
}
