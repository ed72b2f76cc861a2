package main

import "embed"

// The go command passes over a directory whose name starts with an underscore, so these files are built only in tiflow.
//
//go:embed _tiflow
var tiflowFiles embed.FS

// unlockPatch is all that the command knows about tiflow.
func unlockPatch() patch {
	const (
		server   = "dm/master/server.go"
		optimist = "dm/master/shardddl/optimist.go"
		keeper   = "dm/pkg/shardddl/optimism/keeper.go"
		lock     = "dm/pkg/shardddl/optimism/lock.go"

		ifErr   = "if err != nil {..."
		trySync = "lockID, newDDLs, cols, err := o.lk.TrySync(o.cli, info, tts)"
	)
	optimisticUnlock := []string{"func (s *Server) UnlockDDLLock(...", "case config.ShardOptimistic:..."}
	handleLock := []string{"func (o *Optimist) handleLock(..."}

	return patch{
		module:    "github.com/pingcap/tiflow",
		goVersion: "go1.21",
		files:     tiflowFiles,
		dir:       "_tiflow",
		moved:     map[string]string{"github.com/pingcap/tidb/pkg/parser/model": lock},
		insertions: []insertion{{
			file:    server,
			within:  optimisticUnlock,
			earlier: "task := utils.ExtractTaskFromLockID(req.ID)",
			code: `if req.ForceRemove {
	return s.forceRemoveOptimisticLock(task, req), nil
}`,
			below: "if len(req.Sources) != 1 {...",
		}, {
			file:   server,
			within: optimisticUnlock,
			above:  []string{"err = s.optimist.UnlockLock(ctx, req.ID, ..."},
			code: `if err == nil {
	err = s.wakeRuledSubtasks(task, req.ID)
}`,
		}, {
			// Releases differ in which method does this for --remove-meta. Stop-task leaves the pessimist alone.
			file:    server,
			within:  []string{"func (s *Server) ..."},
			earlier: "s.pessimist.RemoveMetaData(taskName)",
			above:   []string{"err = s.optimist.RemoveMetaDataWithTask(taskName)", ifErr},
			code: `err = s.optimist.RemoveRulings(taskName)
if err != nil {
	return err
}`,
			below: "err = s.scheduler...",
		}, {
			file:    optimist,
			within:  []string{"func (o *Optimist) UnlockLock(..."},
			earlier: "defer o.mu.Unlock()",
			above:   []string{"if lock.IsResolved() {..."},
			code: `
// a held shard gets a ruling. the steps below deal with any other.
if ruled, err := o.unlockShard(lock, optimism.ShardID(source, upstreamSchema, upstreamTable), action); ruled || err != nil {
	return err
}`,
			below: "infos, ops, _, err := ...",
		}, {
			file:   optimist,
			within: []string{"func (o *Optimist) rebuildLocks(..."},
			above:  []string{"o.lk.Clear()"},
			code: `
if err = o.lk.Rulings.Recover(o.cli); err != nil {
	return 0, 0, 0, err
}`,
			below: "stm, ...",
		}, {
			file:   optimist,
			within: []string{"func (o *Optimist) recoverLocks(..."},
			above:  []string{"for _, opTask := range opm {..."},
			code:   `o.finishRulings(opm)`,
			below:  "return firstErr",
		}, {
			file:    optimist,
			within:  []string{"func (o *Optimist) handleSourceTables(...", "for routeTable := range droppedTable {..."},
			earlier: "o.mu.Lock()",
			code:    `o.forgetRuling(st, routeTable)`,
			below:   "lock := ...",
		}, {
			file:    optimist,
			within:  []string{"func (o *Optimist) handleOperationPut(..."},
			earlier: "o.mu.Lock()",
			above:   []string{"o.handleOperation(op)"},
			code:    `o.finishRuling(op)`,
			below:   "o.mu.Unlock()",
		}, {
			file:   optimist,
			within: handleLock,
			above:  []string{"var (..."},
			code: `
rulings, answered, err := o.applyRulings(&info, tts)
if answered || err != nil {
	return err
}`,
			below: trySync,
		}, {
			file:   optimist,
			within: handleLock,
			above:  []string{trySync},
			code: `if err == nil {
	err = rulings.Save()
}`,
			below: "switch {...",
		}, {
			file:   keeper,
			within: []string{"DownstreamMeta struct {..."},
			above:  []string{"..."},
			code: `
// rulings has the waivers that apply to the fetched table infos.
rulings *RulingKeeper`,
		}, {
			file:   keeper,
			within: []string{"LockKeeper struct {..."},
			above:  []string{"..."},
			code: `
// Rulings keeps the operator's decisions on held DDLs, which outlive the locks.
Rulings RulingKeeper`,
		}, {
			file:   keeper,
			within: []string{"func (lk *LockKeeper) getDownstreamMeta(..."},
			above:  []string{"downstreamMeta := &DownstreamMeta{..."},
			code:   `downstreamMeta.rulings = &lk.Rulings`,
			below:  "lk.downstreamMetaMap[task] = ...",
		}, {
			file:    lock,
			within:  []string{"func (l *Lock) AddTable(..."},
			earlier: "ti, err := l.FetchTableInfos(",
			code:    `ti = l.waived(ti)`,
			below:   "t := schemacmp.Encode(ti)",
		}},
	}
}
