package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	example = regexp.MustCompile("(?ms)^#+ ([^\n]*)$|^```(sql|console)\n(.*?)^```$")
	// Times, ages and positions differ from run to run.
	incidental = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]+Z|\(\w+ ago\)|[\w-]+\.\d{6}:\d+`)
)

// Page is a page of the manual whose examples can be run.
type Page struct {
	Path string
	// Servers holds the servers by the comment that starts an SQL example.
	Servers map[string]*DB
	// Events holds, by heading, what has to happen before that section's examples.
	Events map[string]func()
}

// Follow does what a page says, from top to bottom, and expects the output that it shows.
func (c *Cluster) Follow(page Page) {
	c.t.Helper()
	text, err := os.ReadFile(page.Path)
	must(c.t, err)
	examples, events := 0, 0
	for _, match := range example.FindAllStringSubmatch(string(text), -1) {
		switch heading, language, body := match[1], match[2], match[3]; {
		case page.Events[heading] != nil:
			page.Events[heading]()
			events++
		case language == "sql":
			where, statements, _ := strings.Cut(body, "\n")
			if page.Servers[where] == nil {
				c.t.Fatalf("%s names no server with %q", page.Path, where)
			}
			page.Servers[where].Exec(strings.TrimSpace(statements))
		case language == "console":
			for _, exchange := range strings.Split("\n"+body, "\n$ ")[1:] {
				command, shown, _ := strings.Cut(exchange, "\n")
				// A reader is slower than the cluster; a test has to ask again.
				c.Await(command, func() error { return shows(c.Shell(command+" || true"), shown) })
				examples++
			}
		}
	}
	if examples == 0 || events != len(page.Events) {
		c.t.Fatalf("%s has %d commands, and %d of the %d headings expected", page.Path, examples, events, len(page.Events))
	}
}

// WriteExample copies a file of the examples to the cluster's directory, with the port of a server.
func (c *Cluster) WriteExample(path string, db *DB) string {
	c.t.Helper()
	text, err := os.ReadFile(path)
	must(c.t, err)
	return c.WriteFile(filepath.Base(path), regexp.MustCompile(`port: \d+`).ReplaceAllString(string(text), fmt.Sprint("port: ", db.Access.Port)))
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
