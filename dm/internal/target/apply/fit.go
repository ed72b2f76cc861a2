package apply

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/db/fence"
	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// misfit is a value that is refused before the target sees it.
type misfit struct {
	column *column
	reason string
	// hopeless says that no wider type of the same kind would hold it.
	hopeless bool
}

func (m *misfit) Error() string { return m.reason }

var (
	errNoTable   = errors.New("the target has no such table")
	errNoColumns = errors.New("the target's table takes none of the shard's columns")
)

// fit puts the item's rows in the target's form, or says why the target cannot hold them unchanged.
func (it *item) fit() (err error) {
	switch p := it.Plan; {
	case p.table.Actual == nil:
		err = errNoTable
	case len(p.written) == 0:
		err = errNoColumns
	default:
		if it.before, err = p.fitRow(it.Before, true); err == nil {
			it.after, err = p.fitRow(it.After, false)
		}
	}
	if err != nil {
		return it.refused(err)
	}
	return nil
}

// fitRow returns r itself unless a value needs another form. Of an old row, only the values that
// find it must fit; any other that does not is marked Unfit.
func (p *Plan) fitRow(r row.Row, old bool) (row.Row, error) {
	if r == nil {
		return nil, nil
	}
	fitted := r
	for _, c := range p.columns {
		if kind := r[c.position].Kind; c.verbatim && kind != row.Null && kind != row.Unfit {
			continue
		}
		v, reason := c.fit(r[c.position])
		if reason != "" {
			if c.finds || !old && (c.target == nil || c.target.Generated == "") {
				return nil, &misfit{column: c, reason: reason, hopeless: r[c.position].Kind == row.Unfit}
			}
			if !old && r[c.position].Kind != row.Unfit && slices.Contains(p.computed, c) {
				return nil, &miscomputation{[]string{c.target.Name}}
			}
			v = row.Value{Kind: row.Unfit, Text: reason}
		}
		if v != r[c.position] {
			if &fitted[0] == &r[0] {
				fitted = slices.Clone(r)
			}
			fitted[c.position] = v
		}
	}
	return fitted, nil
}

func (c *column) fit(v row.Value) (fitted row.Value, reason string) {
	switch {
	case c.target == nil && c.missing != "" && (v.Kind != row.Null || c.source.Default != ""):
		// With a default, even a NULL would be lost: the column is filled in when the target gets it.
		return v, "the target has no column for it"
	case c.target == nil:
	case v.Kind == row.Unfit:
		return v, v.Text
	case v.Kind == row.Null && (!c.target.Nullable || c.target.AutoIncrement):
		return v, "the target's column cannot be NULL"
	case c.source.Type.Code == mysql.TypeEnum && (v == row.NoLabel || v == row.Value{Kind: row.Text} && !slices.Contains(c.source.Type.Elems, "")):
		if c.target.Type.Code == mysql.TypeEnum {
			return row.NoLabel, ""
		}
		v = row.Value{Kind: row.Text}
		fallthrough
	case v.Kind != row.Null && c.converts:
		fitted, ok := convert(v, c.source, c.target)
		if !ok {
			return v, fmt.Sprintf("%s would not keep the value %s as it is", c.target.Type, show(v, c.source))
		}
		return fitted, ""
	}
	return v, ""
}

// show returns a value as an operator would type it, cut short if it is long.
func show(v row.Value, c *schema.Column) string {
	const limit = 80
	text, err := sqltext.Append(nil, v, c, true)
	if err != nil {
		text = sqltext.AppendBytes(nil, v.Text)
	}
	if len(text) > limit {
		text = append(text[:limit], "..."...)
	}
	return strings.ToValidUTF8(string(text), "?")
}

// rowName names the change's row by the shard's first key, or else by its first columns.
func (it *item) rowName() string {
	r, source := it.Before, it.Plan.table.Source
	if r == nil {
		r = it.After
	}
	var positions []int
	if keys := source.Keys(); len(keys) > 0 {
		for _, part := range keys[0].Parts {
			if at := source.Column(part.Column); at >= 0 {
				positions = append(positions, at)
			}
		}
	}
	if positions == nil {
		positions = []int{0, 1, 2}[:min(len(r), 3)]
	}
	values := make([]string, len(positions))
	for i, at := range positions {
		values[i] = source.Columns[at].Name + "=" + show(r[at], &source.Columns[at])
	}
	return strings.Join(values, ", ")
}

// refused returns the operator's error for a change that we or the target refuse.
func (it *item) refused(cause error) error {
	t := it.Plan.table
	subject := fmt.Sprintf("the row (%s) of shard %s", it.rowName(), t.Shard)
	problem, remedy := "does not fit", "Remove the cause on the target"
	var m *misfit
	switch {
	case Miscomputes(cause) != "":
		return cause
	case errors.As(cause, &m):
	case errors.Is(cause, errNoTable), fence.NoTable(cause):
		problem, remedy = "cannot be written to", "Create the table on the target: "+t.Source.CreateSQL(t.Target)
	case errors.Is(cause, errKeysChanged):
		problem, remedy = "was not written to", "Nothing needs mending"
	case fence.Tripped(cause) && len(it.Plan.zone.derived) > 0:
		cause = fmt.Errorf("the target computes another value for %s than the upstream did", names(slices.Concat(it.Plan.zone.derived, it.Plan.computed)))
		remedy = "Set `timezone` in the task file to the time zone of the upstream's sessions or, if they differ, make that column an ordinary one on the target"
	case fence.Tripped(cause) && it.Plan.checksComputed(it.after):
		var columns []string
		for _, c := range it.Plan.computed {
			columns = append(columns, c.target.Name)
		}
		return &miscomputation{columns}
	case fence.Tripped(cause) && it.Plan.unlabelled(it.after) > 0:
		cause = errors.New("the target would alter a value")
		remedy = "Give the target's columns the types of the shard's, and a default to those that the shard lacks"
	case errors.Is(cause, errTooLarge), fence.HasCode(cause, mysql.ErrNetPacketTooLarge):
		remedy = "Raise max_allowed_packet on the target, and max-allowed-packet in the task's target-database"
	case fence.HasCode(cause, errEntryTooLarge, errTxnTooLarge):
		remedy = "Raise txn-entry-size-limit and txn-total-size-limit in TiDB's configuration"
	case Collides(cause):
		return dmerr.RowDoesNotFit.Wrap(cause, "%s has a key that another row holds in target %s", subject, t.Target).
			Fix("If the row is moving between shards, this ends by itself when its old shard deletes it. If no shard has the other row any more, " +
				"`dmctl resync` replaces it. Two different rows need another key upstream, or a wider index on the target.")
	default:
		m, remedy = it.Plan.blame(cause, remedy)
	}
	if m != nil {
		subject = fmt.Sprintf("column %s in %s", schema.Quote(m.column.source.Name), subject)
		remedy = it.repair(m, remedy)
	}
	return dmerr.RowDoesNotFit.Wrap(cause, "%s %s target %s", subject, problem, t.Target).Fix("%s; then run `dmctl resume-task`.", remedy)
}

// TiDB's own error numbers.
const (
	errTxnTooLarge   = 8004
	errEntryTooLarge = 8025
	errQueryMemory   = 8175
)

var blamedColumn = regexp.MustCompile(`(?s)^.*(?:[Cc]olumn|Field) '(.+)'(?: at row \d+| cannot be null| doesn't have a default value)?$`)

// blame finds the column that the target's error names. If the shard lacks it, it gives the remedy.
func (p *Plan) blame(cause error, remedy string) (*misfit, string) {
	match := blamedColumn.FindStringSubmatch(cause.Error())
	if match == nil {
		return nil, remedy
	}
	if c := p.byTarget(match[1]); c != nil {
		return &misfit{column: c}, remedy
	}
	for _, other := range p.others {
		if strings.EqualFold(other.Name, match[1]) {
			relaxed := *other
			relaxed.Nullable = true
			return nil, p.alter("MODIFY", relaxed)
		}
	}
	return nil, remedy
}

// repair returns the ALTER TABLE after which the target holds the value and all that it holds now.
func (it *item) repair(m *misfit, fallback string) string {
	c, p := m.column, it.Plan
	if c.target == nil {
		if p.table.Actual.Column(c.missing) >= 0 {
			return fallback
		}
		added := *c.source
		added.Name, added.Nullable, added.AutoIncrement = c.missing, true, false
		return p.alter("ADD", added)
	}
	wider := *c.target
	switch {
	case m.hopeless:
		return "No type of the target holds this value. Have the task filter out the row, with an expression-filter"
	case it.After != nil && it.After[c.position].Kind == row.Null:
		wider.Nullable, wider.AutoIncrement = true, false
	case !c.converts:
		return fallback
	default:
		widen(&wider, c.source)
	}
	return p.alter("MODIFY", wider)
}

// widen gives c a type that holds its own values and the source's.
func widen(c, source *schema.Column) {
	if c.Collation != "" && source.Collation != "" && sqltext.Charset(c) != sqltext.Charset(source) && sqltext.Charset(c) != "utf8mb4" {
		c.Collation = "utf8mb4_bin"
	}
	if joined, ok := schema.JoinTypes(c.Type, source.Type); ok {
		c.Type = joined
		return
	}
	// Any value has a text, so a long enough string holds both kinds.
	const anyScalar = 80
	c.Default, c.OnUpdate, c.AutoIncrement = "", "", false
	wide := schema.Type{Code: mysql.TypeVarchar, Length: anyScalar, Binary: c.Type.Binary || source.Type.Binary}
	for _, t := range []schema.Type{c.Type, source.Type} {
		wide.Length = max(wide.Length, t.Length, len(strings.Join(t.Elems, ",")))
		if t.Code == mysql.TypeJSON || t.Code == mysql.TypeLongBlob || textBytes[t.Code] > 0 {
			wide.Code = mysql.TypeLongBlob
		}
	}
	if wide.Code == mysql.TypeLongBlob {
		wide.Length = 0
	}
	if c.Type = wide; wide.Binary {
		c.Collation = ""
	} else if c.Collation == "" {
		c.Collation = "utf8mb4_bin"
	}
}

func (p *Plan) alter(verb string, c schema.Column) string {
	return fmt.Sprintf("Run on the target: ALTER TABLE %s %s COLUMN %s", p.table.Target, verb, c.Definition())
}
