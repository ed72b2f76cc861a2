// Command dmctl controls a DM cluster.
package main

import (
	"os"

	"github.com/shardmerge/dm/dm/dmctl"
)

func main() { os.Exit(dmctl.Main(os.Args[1:])) }
