package sqltext

import (
	"strings"

	"github.com/shardmerge/dm/dm/internal/sql/schema"
	"github.com/shardmerge/dm/dm/internal/sql/syntax"
)

// Charset returns the character set of the column's Text values.
func Charset(c *schema.Column) string {
	if c.Collation == "" || len(c.Type.Elems) > 0 {
		return "utf8mb4"
	}
	charset, _, _ := strings.Cut(c.Collation, "_")
	return charset
}

// Decode returns text of a MySQL character set in UTF-8.
func Decode(text, charset string) (string, error) { return syntax.Decode(text, charset) }
