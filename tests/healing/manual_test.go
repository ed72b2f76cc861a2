//go:build integration

package healing_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shardmerge/dm/internal/testdb"
	"github.com/shardmerge/dm/tests/harness"
)

var (
	exampleBlock = regexp.MustCompile("(?ms)^```(sql|console)\n(.*?)^```$")
	// Times, ages and positions differ from run to run.
	incidental = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]+Z|\(\w+ ago\)|[\w-]+\.\d{6}:\d+`)
)

// TestTheOperatorsPage does what docs/troubleshooting.md says, and expects the output that it shows.
func TestTheOperatorsPage(t *testing.T) {
	t.Parallel()
	read := func(path string) string {
		text, err := os.ReadFile("../../" + path)
		require.NoError(t, err)
		return string(text)
	}
	source, target := harness.MySQL(t, testdb.Options{}), harness.TiDB(t)
	shards := []*harness.Table{source.Table("db1", "tb"), source.Table("db2", "tb")}
	for i, shard := range shards {
		shard.Create(usualColumns + tableOptions)
		source.Exec(fmt.Sprintf("INSERT INTO %s VALUES (%d, 'a')", shard, i+1))
	}
	c := harness.NewCluster(t, harness.Options{})
	example := func(name string, db *harness.DB) string {
		return c.WriteFile(name, regexp.MustCompile(`port: \d+`).ReplaceAllString(read("examples/"+name), fmt.Sprint("port: ", db.Access.Port)))
	}
	c.Ctl("operate-source", "create", example("source.yaml", source))
	c.Ctl("start-task", example("task.yaml", target))
	c.AwaitEqual(target.Table("merged", "tb"), shards...)

	servers := map[string]*harness.DB{"-- on the source": source, "-- on the target": target}
	blocks := exampleBlock.FindAllStringSubmatch(read("docs/troubleshooting.md"), -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		if block[1] == "sql" {
			where, statements, _ := strings.Cut(block[2], "\n")
			require.Contains(t, servers, where)
			servers[where].Exec(strings.TrimSpace(statements))
			continue
		}
		for _, exchange := range strings.Split("\n"+block[2], "\n$ ")[1:] {
			command, shown, _ := strings.Cut(exchange, "\n")
			// A reader is slower than the cluster; a test has to ask again.
			c.Await(command, func() error { return shows(c.Shell(command+" || true"), shown) })
		}
	}
	c.AwaitEqual(target.Table("merged", "tb"), shards...)
}

// shows checks that output has the pieces of an excerpt, which are set apart by ellipses, in order.
func shows(output, excerpt string) error {
	plain := func(text string) string {
		return strings.Join(strings.Fields(incidental.ReplaceAllString(text, "#")), " ")
	}
	rest := plain(output)
	for piece := range strings.SplitSeq(excerpt, "…") {
		var found bool
		if _, rest, found = strings.Cut(rest, plain(piece)); !found {
			return fmt.Errorf("the page has\n%s\nwhich is not in\n%s", piece, output)
		}
	}
	return nil
}
