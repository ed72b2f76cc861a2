package harness

import (
	"cmp"
	"fmt"
	"slices"
)

type members struct {
	Leader struct{ Name string }
	Worker struct {
		Workers []struct{ Name, Stage, Source string }
	}
}

// members runs list-member for one kind of member.
func (c *Cluster) members(kind string) (members, error) {
	var list struct{ Members []members }
	reply := c.Try("list-member", kind)
	if err := cmp.Or(reply.Err(), reply.Decode(&list)); err != nil || len(list.Members) != 1 {
		return members{}, fmt.Errorf("no list of members in %s", reply)
	}
	return list.Members[0], nil
}

func running(nodes []*Node, name string) (*Node, error) {
	i := slices.IndexFunc(nodes, func(n *Node) bool { return n.Name == name && n.process != nil && !n.frozen })
	if i < 0 {
		return nil, fmt.Errorf("the cluster names %q, which is not running", name)
	}
	return nodes[i], nil
}

// Leader waits until a running master leads and takes commands, and returns it.
func (c *Cluster) Leader() (leader *Node) {
	c.t.Helper()
	c.Await("a leader", func() error {
		members, err := c.members("--leader")
		if err != nil {
			return err
		}
		if leader, err = running(c.Masters, members.Leader.Name); err != nil {
			return err
		}
		return c.Try("shard-ddl-lock").Err()
	})
	return leader
}

// WorkerOf waits until the source is bound to a running worker, and returns it.
func (c *Cluster) WorkerOf(source string) (bound *Node) {
	c.t.Helper()
	c.Await("a worker for "+source, func() error {
		members, err := c.members("--worker")
		if err != nil {
			return err
		}
		for _, worker := range members.Worker.Workers {
			if worker.Source == source {
				bound, err = running(c.Workers, worker.Name)
				return err
			}
		}
		return fmt.Errorf("workers are %v", members.Worker.Workers)
	})
	return bound
}

// Subtask is what query-status says of a task on one source.
type Subtask struct {
	Source      string
	Stage, Unit string
	Retrying    string
	Copies      []struct{ Target, State, Error string }
	Result      struct {
		Errors []struct {
			ErrCode                       int
			Message, RawCause, Workaround string
		}
	}
	Sync struct {
		Synced              bool
		SecondsBehindMaster int64 `json:",string"`
		SyncerBinlog        string
		BinlogType          string
		HeldShards          []HeldShard
		DivergedTables      []DivergedTable
		Warnings            []string
	}
}

// HeldShard is a shard whose rows do not flow. Only our master and dmctl report them.
type HeldShard struct {
	Database, Table                                            string
	Shard, Stage, Since, Position, WaitingFor, Reason, Warning string
	DDLs, Differences, Commands                                []string
}

// DivergedTable is a table whose rows flow, but may differ from the upstream's.
type DivergedTable struct {
	Database, Table, Reason string
	Commands                []string
}

// Status returns the task's subtasks. It leaves failure to the caller, who may be polling.
func (c *Cluster) Status(task string) ([]Subtask, error) {
	var status struct {
		Sources []struct {
			SourceStatus  struct{ Source string }
			SubTaskStatus []Subtask
		}
	}
	reply := c.Try("query-status", task)
	if err := cmp.Or(reply.Err(), reply.Decode(&status)); err != nil {
		return nil, err
	}
	var subtasks []Subtask
	for _, source := range status.Sources {
		if len(source.SubTaskStatus) == 0 {
			return nil, fmt.Errorf("a source has no subtask in %s", reply)
		}
		for _, subtask := range source.SubTaskStatus {
			subtask.Source = source.SourceStatus.Source
			subtasks = append(subtasks, subtask)
		}
	}
	return subtasks, nil
}

// AwaitStage waits until every subtask of the task is at a stage, such as Running, and returns them.
func (c *Cluster) AwaitStage(task, stage string) (subtasks []Subtask) {
	c.t.Helper()
	c.Await(task+" to be "+stage, func() (err error) {
		if subtasks, err = c.Status(task); err != nil {
			return err
		}
		if len(subtasks) == 0 || slices.ContainsFunc(subtasks, func(s Subtask) bool { return s.Stage != stage }) {
			return fmt.Errorf("its subtasks are %+v", subtasks)
		}
		return nil
	})
	return subtasks
}

// Lock is an entry of shard-ddl-lock.
type Lock struct {
	ID, Mode, Owner                          string
	DDLs, Synced, Unsynced, Waivers, Running []string
	Held                                     []HeldShard
}

// Locks returns the task's locks. It leaves failure to the caller, who may be polling.
func (c *Cluster) Locks(task string) ([]Lock, error) {
	var list struct{ Locks []Lock }
	reply := c.Try("shard-ddl-lock", task)
	err := cmp.Or(reply.Err(), reply.Decode(&list))
	return list.Locks, err
}

// AwaitNoLock waits until the task has no lock listed.
func (c *Cluster) AwaitNoLock(task string) {
	c.t.Helper()
	c.Await("the locks of "+task+" to clear", func() error {
		locks, err := c.Locks(task)
		if len(locks) > 0 {
			return fmt.Errorf("listed: %+v", locks)
		}
		return err
	})
}
