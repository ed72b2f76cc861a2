package ddl_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/sql/ddl"
)

func TestLabelsKeepTheirCharacterSet(t *testing.T) {
	parsed, err := ddl.Parse("CREATE TABLE t (a ENUM('x') CHARSET big5 NOT NULL, b SET('x') BINARY, c ENUM('x')) CHARSET latin1", ddl.Session{Schema: "d"})
	require.NoError(t, err)
	sql, err := parsed[0].SQL(nil, nil)
	require.NoError(t, err)
	require.Regexp(t, "`a` ENUM\\('x'\\) COLLATE big5_chinese_ci NOT NULL,`b` SET\\('x'\\).* COLLATE latin1_bin,`c` ENUM\\('x'\\)\\)", sql)
}
