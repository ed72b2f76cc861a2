package precheck

import (
	"context"
	"database/sql"
	"regexp"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

// grants is what an account may do, with the roles that are active when it logs in.
type grants struct {
	account string // as GRANT spells it
	rules   []grant
}

// grant is one line of SHOW GRANTS. An empty database or table means every one.
type grant struct {
	revoke     bool
	privileges []string
	on         schema.Name
	databases  *regexp.Regexp // for a whole database, whose name is a LIKE pattern
}

func readGrants(ctx context.Context, db *sql.DB) (grants, error) {
	// Without FOR, every server includes the privileges of the session's roles.
	rows, err := table(ctx, db, "SHOW GRANTS")
	if err != nil {
		return grants{}, err
	}
	var account string
	if err := db.QueryRowContext(ctx, "SELECT CURRENT_USER()").Scan(&account); err != nil {
		return grants{}, err
	}
	at := max(strings.LastIndex(account, "@"), 0)
	g := grants{account: schema.Literal(account[:at]) + "@" + schema.Literal(strings.TrimPrefix(account[at:], "@"))}
	for _, row := range rows {
		if rule, ok := parseGrant(row[0]); ok {
			g.rules = append(g.rules, rule)
		}
	}
	return g, nil
}

const object = "(`(?:[^`]|``)*`|\"(?:[^\"]|\"\")*\"|[^ .]+)"

var (
	grantLine  = regexp.MustCompile(`^(GRANT|REVOKE) (.+?) ON ` + object + `\.` + object + ` (?:TO|FROM) `)
	columnList = regexp.MustCompile(` ?\([^)]*\)`)
)

// parseGrant refuses the lines that grant a role, a proxy or a routine.
func parseGrant(line string) (grant, bool) {
	match := grantLine.FindStringSubmatch(line)
	if match == nil {
		return grant{}, false
	}
	g := grant{revoke: match[1] == "REVOKE", on: schema.Name{Schema: unquote(match[3]), Table: unquote(match[4])}}
	// A privilege on some columns is not one on the table, so it is made to match nothing.
	for privilege := range strings.SplitSeq(columnList.ReplaceAllString(match[2], "()"), ",") {
		g.privileges = append(g.privileges, strings.ToUpper(strings.TrimSpace(privilege)))
	}
	if g.on.Schema != "" && g.on.Table == "" && !g.revoke {
		g.databases = likePattern(g.on.Schema)
	}
	return g, true
}

func unquote(name string) string {
	if name == "*" {
		return ""
	}
	if quote := name[:1]; len(name) > 1 && (quote == "`" || quote == `"`) {
		return strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote)
	}
	return name
}

func likePattern(pattern string) *regexp.Regexp {
	var expr strings.Builder
	escaped := false
	for _, r := range pattern {
		switch {
		case !escaped && r == '\\':
			escaped = true
			continue
		case !escaped && r == '%':
			expr.WriteString(".*")
		case !escaped && r == '_':
			expr.WriteString(".")
		default:
			expr.WriteString(regexp.QuoteMeta(string(r)))
		}
		escaped = false
	}
	return regexp.MustCompile("(?is)^" + expr.String() + "$")
}

func (g grant) covers(name schema.Name) bool {
	switch {
	case g.on.Schema == "":
		return true
	case name.Schema == "":
		return false
	case g.databases != nil:
		return g.databases.MatchString(name.Schema)
	}
	return strings.EqualFold(g.on.Schema, name.Schema) && (g.on.Table == "" || strings.EqualFold(g.on.Table, name.Table))
}

// allow reports whether any of the privileges is held on a table, on a database, or with the zero
// name on the server.
func (g grants) allow(name schema.Name, anyOf ...string) bool {
	var global, revoked bool
	for _, rule := range g.rules {
		named := slices.ContainsFunc(rule.privileges, func(p string) bool {
			return p == "ALL PRIVILEGES" || slices.Contains(anyOf, p)
		})
		switch {
		case !named || !rule.covers(name):
		case rule.revoke:
			revoked = true
		case rule.on.Schema == "":
			global = true
		default:
			return true
		}
	}
	return global && !revoked
}

// lacking returns the names on which a privilege is not held.
func (g grants) lacking(privilege string, names []schema.Name) []schema.Name {
	return slices.DeleteFunc(slices.Clone(names), func(name schema.Name) bool { return g.allow(name, privilege) })
}
