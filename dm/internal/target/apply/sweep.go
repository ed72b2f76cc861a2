package apply

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// A sweep deletes many rows of a table that has no unique key in one pass over it. A row's
// fingerprint spells all its values in one string, which the server looks up in a list. The sweep
// fails unless exactly the wanted number of rows goes, so a value that we spell otherwise than the
// server costs time, never a row: the changes are then written one by one.

// spellings holds the SQL that spells a value of each family.
var spellings = map[family]string{
	binaryFamily: "HEX(%s)", textFamily: asUTF8, enumFamily: asUTF8, setFamily: asUTF8,
	integerFamily: "CONCAT(%s+0)", decimalFamily: "CONCAT(%s+0)", floatFamily: "CONCAT(%s+0e0)",
	bitFamily: asUnsigned, yearFamily: asUnsigned,
	dateFamily: "CONCAT(%s)", datetimeFamily: "CONCAT(%s)", timeFamily: "CONCAT(%s)",
	jsonFamily: "HEX(CAST(CAST(%s AS JSON) AS CHAR))",
}

const (
	asUTF8     = "HEX(CONVERT(%s USING utf8mb4))"
	asUnsigned = "CONCAT(CAST(%s AS UNSIGNED))"
)

// fingerprintSQL returns the expression for a row's fingerprint, or "" if there can be none.
func (p *Plan) fingerprintSQL() string {
	var pieces []string
	for _, c := range p.written {
		if slices.Contains(c.target.Type.Elems, "") {
			return "" // Two of its values print alike.
		}
		pieces = append(pieces, "IFNULL("+fmt.Sprintf(spellings[familyOf(c.target)], c.quoted)+",'-'),','")
	}
	// The shard's own rows have the default in a column that it lacks.
	own := "1"
	for _, other := range p.others {
		if value, ok := constantDefault(other); ok {
			own += " AND " + schema.Quote(other.Name) + "<=>" + value
		}
	}
	// TiDB would push a CAST down to its store, and not every store hashes a long list.
	return "CONVERT(CONCAT(" + strings.Join(append(pieces, own), ",") + ") USING binary)"
}

// fingerprint writes a row's. Only the server knows how it prints a float or a document.
func (t *text) fingerprint(p *Plan, r row.Row) {
	t.add("CONCAT('")
	for _, c := range p.written {
		switch v, family := r[c.position], familyOf(c.target); {
		case v.Kind == row.Null:
			t.add("-")
		case v.Kind == row.Unfit:
			t.add("?")
		case family == floatFamily || family == jsonFamily:
			before, after, _ := strings.Cut(spellings[family], "%s")
			t.add("',", before)
			t.value(c, r)
			t.add(after, ",'")
		case v.Kind == row.Text || v.Kind == row.Bytes:
			if decoded, err := sqltext.Decode(v.Text, c.charset); v.Kind == row.Text && err == nil {
				v.Text = decoded
			}
			t.sql = fmt.Appendf(t.sql, "%X", v.Text)
		default:
			whole, fraction, _ := strings.Cut(v.Text, ".")
			if t.add(whole); c.target.Type.Scale > 0 {
				t.add(".", fraction, strings.Repeat("0", max(c.target.Type.Scale-len(fraction), 0)))
			}
		}
		t.add(",")
	}
	t.add("1')")
}

// wanted is a row, and how many copies of it go.
type wanted struct {
	*op
	fingerprint string
	copies      int
}

// sweep writes deletes whose plans have one fingerprint.
func (l *level) sweep(deletes []*op) {
	var rows []*wanted
	byPrint, t := map[string]*wanted{}, text{tidb: l.tidb}
	for _, o := range deletes {
		t.sql = t.sql[:0]
		t.fingerprint(o.plan, o.before)
		w := byPrint[string(t.sql)]
		if w == nil {
			w = &wanted{op: o, fingerprint: string(t.sql)}
			byPrint[w.fingerprint], rows = w, append(rows, w)
		}
		w.copies++
	}
	l.err = cmp.Or(l.err, t.err)
	for _, group := range groupBy(rows, func(w *wanted) int { return w.copies }) {
		p, copies := group[0].plan, group[0].copies
		from, among := " FROM "+p.table.Target.String(), l.among(group)
		// TiDB prints 3.0 and 3 alike, so one of several documents must not be picked by its text.
		if l.tidb && !slices.ContainsFunc(p.written, func(c *column) bool { return familyOf(c.target) == jsonFamily }) {
			l.sql = append(l.sql, fmt.Sprintf("DELETE%[1]s WHERE (%[2]s) IN (SELECT %[2]s FROM (SELECT %[2]s, ROW_NUMBER() OVER (PARTITION BY %[3]s) AS `dm copy`%[1]s%[4]s) AS found WHERE `dm copy` <= %[5]d)",
				from, p.handle(), p.fingerprint, among, copies))
		} else {
			// Every copy goes, which is right only if each row has just as many as should.
			l.sql = append(l.sql, fence.FailIf(fmt.Sprintf("(SELECT COUNT(DISTINCT %s)%s%s) <> %d", p.fingerprint, from, among, len(group))), "DELETE"+from+among)
		}
		l.sql = append(l.sql, fence.FailIf("ROW_COUNT() <> "+strconv.Itoa(copies*len(group))))
	}
}

// handle returns the columns by which TiDB tells equal rows apart.
func (p *Plan) handle() string {
	for _, index := range p.table.Actual.Indexes {
		if index.Kind == schema.PrimaryKey {
			var parts []string
			for _, part := range index.Parts {
				parts = append(parts, schema.Quote(part.Column))
			}
			return strings.Join(parts, ",")
		}
	}
	return "_tidb_rowid"
}

// among returns the clauses that select those rows.
func (l *level) among(rows []*wanted) string {
	p, t := rows[0].plan, text{tidb: l.tidb}
	index, values := l.narrowest(rows)
	if index != nil && l.tidb {
		t.add(" FORCE INDEX (", schema.Quote(index.Name), ")")
	}
	if t.add(" WHERE "); len(values) == 1 {
		// Given a plain =, or a list of one, TiDB would put the literal in the fingerprint too.
		t.add(schema.Quote(index.Parts[0].Column), "<=>", values[0], " AND ")
	} else if index != nil {
		t.add(schema.Quote(index.Parts[0].Column), " IN (", strings.Join(values, ","), ") AND ")
	}
	t.add(p.fingerprint, " IN (")
	for _, w := range rows {
		t.add(w.fingerprint, ",")
	}
	t.sql[len(t.sql)-1] = ')'
	return t.done()
}

// narrowest returns the index whose first column tells the rows apart best, and their values of it.
// It is nil if the whole table has to be read.
func (l *level) narrowest(rows []*wanted) (best *schema.Index, values []string) {
	p := rows[0].plan
indexes:
	for i, index := range p.table.Actual.Indexes {
		// Plans of one fingerprint write the same columns in the same order.
		at := slices.Index(p.written, p.byTarget(index.Parts[0].Column))
		if at < 0 || index.Invisible || index.Kind == schema.FulltextIndex || index.Kind == schema.SpatialIndex {
			continue
		}
		literals := make([]string, len(rows))
		for n, w := range rows {
			t, c := text{tidb: l.tidb}, w.plan.written[at]
			if t.value(c, w.before); t.err != nil || w.before[c.position].Kind == row.Null {
				continue indexes
			}
			literals[n] = t.done()
		}
		slices.Sort(literals)
		if literals = slices.Compact(literals); len(literals) > len(values) {
			best, values = &p.table.Actual.Indexes[i], literals
		}
	}
	return best, values
}
