package shardddl

import (
	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// way is what a dry run shows of an unlock. No command is printed for one that has an obstacle.
type way struct {
	optimism.Outcome
	action   optimism.Action
	obstacle string
}

// ways are the unlocks for a held shard, and for any other of its group.
type ways struct{ skip, exec, force way }

func try(l *optimism.Lock, request optimism.Request) way {
	request.DryRun = true
	outcome, err := l.Unlock(request)
	if err != nil {
		return way{action: request.Action, obstacle: dmerr.From(err).Message}
	}
	return way{Outcome: outcome, action: request.Action}
}

func forceRemove(l *optimism.Lock) way {
	return try(l, optimism.Request{Action: optimism.Skip, ForceRemove: true})
}

func (l *lock) waysOut(shard optimism.Shard) *ways {
	ruleable := l.ruleable()
	w := &ways{
		skip:  try(ruleable, optimism.Request{Action: optimism.Skip, Shard: shard}),
		exec:  try(ruleable, optimism.Request{Action: optimism.Exec, Shard: shard}),
		force: forceRemove(ruleable),
	}
	switch {
	case l.retrying() != nil && len(w.exec.Statements) > 0:
		w.exec.obstacle = "the target is not taking DDL now"
	case l.Refuses(shard, w.exec.Statements):
		w.exec.obstacle = "the target has refused that DDL, and would again until it is repaired"
	}
	return w
}

func (w *ways) commands(l *lock, shard optimism.Shard) (commands []string) {
	if w.skip.obstacle == "" {
		commands = append(commands, l.Command(shard, optimism.Skip))
	}
	if w.exec.obstacle == "" {
		commands = append(commands, l.Command(shard, optimism.Exec))
	}
	if w.force.obstacle == "" {
		commands = append(commands, l.forceCommand())
	}
	return commands
}

// forceCommand returns the unlock that skips every held DDL. A pessimistic lock would run its
// owner's unless told so. The shard's name tells it that from a stock dmctl too.
func (l *lock) forceCommand() string {
	if !l.Head().Pessimistic {
		return l.ForceCommand()
	}
	if held := l.ruleable().HeldShards(); len(held) > 0 {
		return l.Command(held[0], optimism.Skip) + " --force-remove"
	}
	return l.ForceCommand()
}
