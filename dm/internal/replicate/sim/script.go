package sim

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/target/checkpoint"
	"github.com/shardmerge/dm/dm/pkg/shardddl/optimism"
)

// words is a line of a script after its first word: flags, and values as key=value or key=(a,b).
type words []string

func (ws words) has(flag string) bool { return slices.Contains(ws, flag) }

func (ws words) values(key string, fallback ...string) []string {
	for _, word := range ws {
		if value, ok := strings.CutPrefix(word, key+"="); ok {
			return strings.Split(strings.Trim(value, "()"), ",")
		}
	}
	return fallback
}

func (ws words) value(key string) string { return ws.values(key, "")[0] }

func (ws words) at(i int) string {
	if i < len(ws) {
		return ws[i]
	}
	return ""
}

// Start makes a World whose workers run. README.md describes the options and the lines.
func Start(options string, lines ...string) (*World, error) {
	ws := words(strings.Fields(options))
	s := setup{
		table: baseTable, tables: ws.values("shards", "db1", "db2"), stock: ws.values("stock"),
		mode: config.ShardOptimistic, strict: ws.has("strict"), busy: ws.has("busy"), copying: ws.has("copying"), states: ws.has("states"),
	}
	if ws.has("pessimistic") {
		s.mode = config.ShardPessimistic
	} else if ws.has("unsharded") {
		s.mode = config.ShardNone
	}
	for _, line := range lines {
		if pattern, ok := strings.CutPrefix(line, "ignore "); ok {
			s.ignore = append(s.ignore, pattern)
		} else if line != "" {
			s.table = line
		}
	}
	w := newWorld(s)
	if ws.has("cold") {
		return w, nil
	}
	return w, w.guard(func() { w.hurry(w.workers...) })
}

// guard returns the violation, if any, that ends some work. A panic is one too.
func (w *World) guard(work func()) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			w.violate(contract, "there is a panic: %v\n%s", cause, debug.Stack())
			err = w.audit.violation
		}
	}()
	w.check()
	work()
	w.check()
	return nil
}

// Do carries out lines of a script. The error is a *Violation, or says why a line cannot be done.
func (w *World) Do(lines ...string) (err error) {
	return cmp.Or(w.guard(func() {
		for _, line := range lines {
			if err = w.do(line); err != nil {
				err = fmt.Errorf("%s: %w", line, err)
				return
			}
		}
	}), err)
}

func (w *World) do(line string) error {
	verb, rest, _ := strings.Cut(line, " ")
	switch {
	case strings.HasPrefix(rest, "id="):
		return w.writeRows(line)
	case strings.HasSuffix(verb, ":"):
		return w.runUpstream(w.source(strings.TrimSuffix(verb, ":")), rest)
	case unicode.IsUpper(rune(verb[0])):
		return w.runUpstream(nil, line)
	case verb == "repair":
		return w.alterByHand(rest)
	case verb == "refuse":
		w.target.refuse = rest
		return nil
	}
	head, sql, _ := strings.Cut(rest, ": ")
	ws := words(strings.Fields(head))
	k := w.worker(cmp.Or(ws.value("source"), "s0"))
	if k == nil {
		return errors.New("there is no such source")
	}
	switch verb {
	case "step":
		for _, name := range ws {
			w.takeStep(name)
		}
	case "optimize":
		k.source.commit(&event{Event: binlog.Event{Query: &binlog.Query{SQL: "OPTIMIZE TABLE " + w.Shard(ws.at(0)).Name.String(), Time: w.now}}})
	case "read":
		w.hurry(k)
	case "drain":
		w.drain()
	case "finish":
		w.finish(cmp.Or(ws.at(0), "skip"))
	case "agreed":
		if w.auditAgreement(ws.values("never")); ws.has("alike") {
			w.auditAlike()
		}
	case "unlock":
		return w.scriptUnlock(ws)
	case "rule":
		return w.rule(w.Shard(ws.at(1)), ws.at(0))
	case "binlog":
		return w.scriptRepair(ws, sql)
	case "status":
		w.showStatus()
	case "target":
		w.showTarget(ws.at(0))
	default:
		return w.disturb(verb, ws, k)
	}
	return nil
}

// disturb carries out the faults, and the commands that stop and start.
func (w *World) disturb(verb string, ws words, k *worker) (err error) {
	switch verb {
	case "crash":
		k.crash()
	case "failover":
		w.master.failOver()
	case "stall":
		w.stalled = ws
	case "resync":
		w.resync(k, w.route(w.Shard(ws.at(0)).Name), ws.has("delete-extra"))
	case "repeat":
		w.master.repeat(k)
	case "jam":
		w.target.jam, err = strconv.Atoi(cmp.Or(ws.at(0), "0"))
	case "rotate":
		k.rotate()
	case "purge":
		k.kept = w.audit.checkpoints[k.source].Source.Head.Next.File
	case "pause":
		k.halt()
		k.paused = true
	case "resume":
		w.resume(w.workers...)
	case "stop", "begin":
		w.setStopped(k, verb == "stop")
	default:
		err = errors.New("there is no such command")
	}
	return err
}

func (w *World) runUpstream(s *source, sql string) error {
	parts, err := parse(sql)
	if err != nil {
		return err
	}
	return cmp.Or(s, w.sourceOf(parts[0].Table.Schema)).execute(sql, parts)
}

func (w *World) scriptUnlock(ws words) error {
	req := optimism.Request{Action: optimism.Action(ws.at(0)), ForceRemove: ws.has("force-remove"), DryRun: ws.has("dry-run"), At: ws.value("at")}
	req.Shard.Schema = ws.value("shard")
	l := w.Lock()
	if l == nil {
		return errors.New("there is no lock")
	}
	outcome, err := w.unlock(l, req)
	w.showOutcome(req, outcome, err)
	return nil
}

func (w *World) scriptRepair(ws words, sql string) error {
	kind, shard := checkpoint.RepairKind(strings.TrimPrefix(ws.at(0), "revert")), w.Shard(ws.at(1))
	if w.worker(shard.Source) == nil {
		return errors.New("there is no such source")
	}
	if ws.at(0) == "schema" {
		return w.restate(shard)
	}
	if sql == "" {
		return w.repair(shard, kind, nil)
	}
	return w.repair(shard, kind, strings.Split(sql, "; "))
}
