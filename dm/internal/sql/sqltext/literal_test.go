package sqltext

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/sql/row"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

func TestAppend(t *testing.T) {
	const refused = ""
	for _, c := range []struct {
		kind                         row.Kind
		text, collation, mysql, tidb string
	}{
		{row.Null, "", "", "NULL", "NULL"},
		{row.Float, "0.1", "", "0.1e0", "0.1e0"},
		{row.Float, "1e+30", "", "1e+30", "1e+30"},
		{row.Bytes, "\x00\xff", "", "x'00ff'", "x'00ff'"},
		{row.Text, "a'\\\x00é", "utf8mb4_bin", `'a''\\\0é'`, `'a''\\\0é'`},
		{row.Text, "\x80\x81", "latin1_bin", "_latin1 x'8081'", "'€\u0081'"},
		{row.Text, "\x95\x5c", "gbk_bin", "_gbk x'955c'", "'昞'"},
		{row.Text, "\x00'\xff\xfd", "utf16_bin", "'''\ufffd'", "'''\ufffd'"},
		{row.Text, "\xd8\x00", "ucs2_bin", refused, refused},
		{row.Text, "\xe0", "dec8_bin", "_dec8 x'e0'", refused},
		{row.Unfit, "too many digits", "", refused, refused},
	} {
		for tidb, want := range map[bool]string{false: c.mysql, true: c.tidb} {
			got, err := Append(nil, row.Value{Kind: c.kind, Text: c.text}, &schema.Column{Collation: c.collation}, tidb)
			if want == refused {
				require.Error(t, err, "%+v", c)
				continue
			}
			require.NoError(t, err)
			require.Equal(t, want, string(got))
		}
	}
}
