package apply

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pingcap/tidb/pkg/parser/mysql"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/sqltext"
)

// key hashes the values of an index so that rows which the target could find equal get one hash.
// It may leave parts out, since a coarser hash only orders more changes than it must.
type key struct {
	// name is the same in each plan of the target that hashes the same parts in the same way.
	name  string
	parts []keyPart
	// nulls says that NULL equals NULL, as it does when a whole row is compared.
	nulls bool
}

type keyPart struct {
	*column
	prefix int
	// folds says that different strings can be equal.
	folds bool
}

// rowPrefix is how much of each string goes into the hash of a whole row.
const rowPrefix = 64

var seed = maphash.MakeSeed()

// collectKeys gathers the keys, and with them decides whether an upsert can stand for an update.
func (p *Plan) collectKeys() {
	upserts := p.unique
	for _, index := range p.table.Actual.Keys() {
		if p.neverCollides(index) {
			continue
		}
		p.upsertKeys++
		p.addKey(p.indexKey(index, p.byTarget))
		for _, part := range index.Parts {
			c := p.byTarget(part.Column)
			upserts = upserts && c != nil && c.target.Generated == ""
			p.fixed = append(p.fixed, c)
		}
	}
	if !p.unique {
		k := key{nulls: p.find == nil}
		for _, c := range p.shardKey() {
			k.add(c, rowPrefix, p.find != nil)
		}
		p.addKey(k)
	}
	for _, k := range p.keys {
		p.signature += k.name + ";"
	}
	// The target may be given the shard's other keys at any moment.
	for _, index := range p.table.Source.Keys() {
		if k := p.indexKey(index, p.bySource); len(k.parts) > 0 {
			p.addKey(k)
		}
	}
	// An upsert builds a whole new row first, which needs a value for every column.
	for _, other := range p.others {
		upserts = upserts && !other.AutoIncrement && (other.Nullable || other.Default != "")
	}
	// TiDB's VALUES() can misplace the bytes of a BIT.
	for _, c := range p.written {
		upserts = upserts && c.target.Type.Code != mysql.TypeBit
	}
	if p.fixed = append(p.fixed, p.find...); !upserts {
		p.upsertKeys, p.fixed = 0, nil
	}
}

// neverCollides reports whether the target itself gives the index a fresh value or NULL in each row.
func (p *Plan) neverCollides(index schema.Index) bool {
	return slices.ContainsFunc(p.others, func(c *schema.Column) bool {
		return (c.AutoIncrement || c.AutoRandom || c.Nullable && c.Default == "" && c.OnUpdate == "") &&
			slices.ContainsFunc(index.Parts, func(part schema.IndexPart) bool { return strings.EqualFold(part.Column, c.Name) })
	})
}

func (p *Plan) indexKey(index schema.Index, lookup func(string) *column) key {
	var k key
	for _, part := range index.Parts {
		if c := lookup(part.Column); c != nil && c.target.Generated == "" {
			k.add(c, part.Prefix, true)
		}
	}
	return k
}

func (p *Plan) addKey(k key) {
	k.name = fmt.Sprint(p.table.Target, k.nulls, k.name)
	if !slices.ContainsFunc(p.keys, func(known key) bool { return known.name == k.name }) {
		p.keys = append(p.keys, k)
	}
}

// add adds a part unless its equality is beyond us. collated says that it follows the collation.
func (k *key) add(c *column, prefix int, collated bool) {
	family := familyOf(c.target)
	part := keyPart{column: c, prefix: prefix, folds: collated && family == textFamily && !strings.HasSuffix(c.target.Collation, "_bin")}
	if family == jsonFamily || part.folds && !plainCollation(c.target.Collation) {
		return
	}
	k.parts = append(k.parts, part)
	k.name += fmt.Sprint(strings.ToLower(c.quoted), family, prefix, part.folds)
}

// plainCollation reports whether the collation has no language's rules for ASCII letters.
func plainCollation(collation string) bool {
	_, rules, _ := strings.Cut(collation, "_")
	return collation == "latin1_swedish_ci" || slices.Contains([]string{
		"general_ci", "general_cs", "unicode_ci", "unicode_520_ci", "0900_ai_ci", "0900_as_ci", "0900_as_cs",
		"uca1400_ai_ci", "chinese_ci", "japanese_ci", "korean_ci",
	}, rules)
}

// hash returns the row's hash, or false if a NULL keeps it from equalling any other. It leaves out
// the target's columns that are named in opaque.
func (k *key) hash(r row.Row, opaque map[string]bool) (uint64, bool) {
	var h maphash.Hash
	h.SetSeed(seed)
	_, _ = h.WriteString(k.name)
	for _, part := range k.parts {
		v := r[part.position]
		if v.Kind == row.Null && !k.nulls {
			return 0, false
		}
		if !opaque[part.quoted] {
			text, _ := part.normal(v)
			_, _ = h.WriteString(text)
			_ = h.WriteByte(0)
		}
	}
	return h.Sum64(), true
}

// normal returns one text for all values that the target finds equal, or false if it knows none.
func (part keyPart) normal(v row.Value) (string, bool) {
	switch v.Kind {
	case row.Number, row.Temporal:
		return trimFraction(v.Text), true
	case row.Float:
		return strings.TrimPrefix(v.Text, "-"), true
	case row.Bytes:
		if part.prefix > 0 && len(v.Text) > part.prefix {
			return v.Text[:part.prefix], true
		}
	case row.Text:
		return part.normalText(v.Text)
	}
	return v.Text, true
}

func (part keyPart) normalText(text string) (string, bool) {
	text, err := sqltext.Decode(text, part.charset)
	if err != nil {
		return "", false
	}
	var normal []byte
	count := 0
	for i, r := range text {
		if count++; part.prefix > 0 && count > part.prefix {
			text = text[:i]
			break
		}
		switch {
		case r >= utf8.RuneSelf && part.prefix > 0 && strings.HasPrefix(part.target.Collation, "latin1"):
			// TiDB keeps latin1 in UTF-8 and counts its prefixes in bytes.
			return "", false
		case !part.folds:
		case 'A' <= r && r <= 'Z':
			normal = append(normal, byte(r-'A'+'a'))
		case 'a' <= r && r <= 'z', '0' <= r && r <= '9', 0x4E00 <= r && r <= 0x9FA5:
			// A unified ideograph equals no other, nor any ASCII.
			normal = utf8.AppendRune(normal, r)
		case r >= utf8.RuneSelf:
			return "", false
		}
	}
	if part.folds {
		return string(normal), true
	}
	return strings.TrimRight(text, " "), true
}

// trimFraction drops the zeros that end a fraction, and then a bare point.
func trimFraction(text string) string {
	if !strings.Contains(text, ".") {
		return text
	}
	return strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
}
