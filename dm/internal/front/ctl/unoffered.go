package ctl

import (
	"github.com/spf13/cobra"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// notOfferedCommands stands in for stock dmctl's other commands, so that each is refused by name.
func notOfferedCommands() []*cobra.Command {
	const relay = "Workers read the binlog straight from the source and keep no relay log; have the source retain its binlog long enough."
	return []*cobra.Command{
		notOffered("start-relay", relay),
		notOffered("stop-relay", relay),
		notOffered("pause-relay", relay),
		notOffered("resume-relay", relay),
		notOffered("purge-relay", relay),
		notOffered("validation", "Compare the target with its shards by `dmctl verify-task`."),
		notOffered("transfer-source", "Stop the source's worker; a free worker takes the source over."),
		notOffered("operate-leader", "Stop the leading master; another one takes over."),
		notOffered("offline-member", "A stopped worker can stay listed as offline. Remove a master with `etcdctl member remove`."),
	}
}

func notOffered(name, instead string) *cobra.Command {
	return &cobra.Command{
		Use: name, Hidden: true, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return dmerr.Unsupported.New("`%s` is a command of stock DM that is not offered here", cmd.CommandPath()).Fix("%s", instead)
		},
	}
}
