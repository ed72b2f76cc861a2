// Command apply adds the unlock patch to a checkout of tiflow, or says what stands in the way and changes nothing.
//
//	go run ./patches/apply <tiflow checkout>
package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

func main() {
	if len(os.Args) != 2 || strings.HasPrefix(os.Args[1], "-") {
		fmt.Fprintln(os.Stderr, "Adds the optimistic unlock to tiflow's dm-master.\nusage:", filepath.Base(os.Args[0]), "<root of a tiflow checkout>")
		os.Exit(2)
	}
	if err := run(unlockPatch(), os.Args[1], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(p patch, root string, out io.Writer) error {
	changes, err := p.plan(root)
	if err != nil {
		return fmt.Errorf("the patch does not fit %s, so nothing was changed:\n%w", root, err)
	}
	newFiles, err := p.newFiles()
	if err != nil {
		return err
	}
	if err := write(root, changes, newFiles); err != nil {
		return err
	}
	if len(changes) == 0 {
		fmt.Fprintln(out, root, "has the patch already")
	}
	for _, c := range changes {
		verb := "changed"
		if c.adds() {
			verb = "added"
		}
		fmt.Fprintf(out, "%-7s %s\n", verb, c.path)
	}
	return nil
}
