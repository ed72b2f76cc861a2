// Command dm-master keeps the cluster's state, gives sources to workers and coordinates shard DDL.
package main

import (
	"os"

	"github.com/shardmerge/dm/dm/master"
)

func main() { os.Exit(master.Main(os.Args[1:])) }
