// Command dm-worker replicates the source that a master gives it.
package main

import (
	"os"

	"github.com/shardmerge/dm/dm/worker"
)

func main() { os.Exit(worker.Main(os.Args[1:])) }
