package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

// stage leaves the shards in four schemas: a rollout that flows is half done when the conflict comes.
func (d *demo) stage() {
	say("A new column has reached some of the shards.")
	for _, shard := range d.shards[1:4] {
		d.alter(shard, "ADD COLUMN note VARCHAR(10)")
	}
	d.conflict()
}

// stay plays the application until ctx ends.
func (d *demo) stay(ctx context.Context) {
	master := d.Masters[0].Addr
	say("The cluster stays up, and rows keep coming. Ctrl-C ends it and removes its files.")
	fmt.Printf("    MySQL:   %s, TiDB: %s, both as root without a password\n", d.log.DB.Server.Addr(), d.merged.DB.Server.Addr())
	fmt.Printf("    Metrics: http://%s/metrics and http://%s/metrics\n", master, d.Workers[0].Addr)
	fmt.Printf("    dmctl:   bin/dmctl --master-addr %s query-status --watch\n", master)
	fmt.Printf("    Console: http://%s/dashboard/\n", master)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
			d.write(1 + rand.IntN(20))
		}
	}
}
