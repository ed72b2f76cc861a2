package shards

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/sql/schema"
)

func TestCatalogParsesEachShapeOnce(t *testing.T) {
	var c Catalog
	read := func(name, options string) *schema.Table {
		definition, err := c.parse(schema.Name{Table: name}, "CREATE TABLE `"+name+"` (\n  `id` bigint\n) ENGINE=InnoDB"+options)
		require.NoError(t, err)
		return definition.Table
	}
	const charset = " DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
	first := read("a", charset)
	for _, options := range []string{
		" AUTO_INCREMENT=7" + charset, charset + " AUTO_INCREMENT=30001", charset + " /*T![auto_rand_base] AUTO_RANDOM_BASE=30001 */",
	} {
		require.Same(t, first, read("b", options), options)
	}
	for i := range maxParsed + 1 {
		comment := fmt.Sprint("see AUTO_INCREMENT=", i)
		require.Equal(t, comment, read("a", charset+" COMMENT='"+comment+"'").Comment)
	}
	require.LessOrEqual(t, len(c.parsed), maxParsed)
}

func TestCatalogNamesWhatItCannotRead(t *testing.T) {
	_, err := new(Catalog).parse(schema.Name{Schema: "d", Table: "v"}, "CREATE VIEW v AS SELECT 1")
	require.True(t, dmerr.BadDDL.Has(err))
	require.ErrorContains(t, err, "`d`.`v`")
	require.Equal(t, 1, strings.Count(err.Error(), "Workaround"))
}
