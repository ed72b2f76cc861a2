package control

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/security"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
)

// largestBackup bounds what a backup unpacks to.
const largestBackup = 256 << 20

// Restore stores what a backup holds. Sources and tasks that exist stay as they are, so it can be repeated.
func (s *Service) Restore(ctx context.Context, file []byte) (summary string, err error) {
	b, err := s.readBackup(file)
	if err != nil {
		return "", err
	}
	s.starting.Lock()
	defer s.starting.Unlock()
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return "", err
	}
	r := restoration{cluster: cluster, tasks: map[string]map[string]string{}, notes: map[string]bool{}}
	for _, kind := range backedUp {
		for _, key := range slices.Sorted(maps.Keys(b.Keys)) {
			if !strings.HasPrefix(key, kind.prefix) {
				continue
			}
			value := b.Keys[key]
			if kind.redact != nil && b.Seal != "" {
				value = security.Decrypt(s.cfg.SecretKey, value)
			}
			if err := r.add(ctx, s.etcd, kind, key, value); err != nil {
				return "", dmerr.BadRequest.Wrap(err, "cannot restore key %q of the backup", key).Fix("Restore another backup.")
			}
		}
	}
	// A task comes last and at once, so that no worker starts it without its rulings.
	for task, locks := range b.Locks {
		if len(cluster.Tasks[task]) > 0 {
			continue
		}
		if err := s.optimist.Restore(ctx, task, locks); err != nil {
			return "", err
		}
	}
	if err := r.first.Commit(ctx, s.store); err != nil {
		return "", err
	}
	for task, keys := range r.tasks {
		var puts []clientv3.Op
		for key, value := range keys {
			puts = append(puts, clientv3.OpPut(key, value))
		}
		if _, err := s.store.Commit(ctx, puts...); err != nil {
			return "", err
		}
		s.record(ctx, task, "an operator has restored the task from a backup", b.Time.Format(time.RFC3339))
	}
	lines := slices.Sorted(maps.Keys(r.notes))
	return strings.Join(append([]string{fmt.Sprintf("Restored %d tasks from the backup of %s. They go on from their checkpoints.", len(r.tasks), b.Time.Format(time.RFC3339))}, lines...), "\n"), nil
}

func (s *Service) readBackup(file []byte) (b backup, err error) {
	unpacked, err := gzip.NewReader(bytes.NewReader(file))
	if err == nil {
		var text []byte
		// Only reading to the end tests the checksum.
		if text, err = io.ReadAll(io.LimitReader(unpacked, largestBackup)); err == nil {
			err = json.Unmarshal(text, &b)
		}
	}
	switch {
	case err != nil || b.Format == 0:
		return b, dmerr.BadRequest.Wrap(err, "the file is not a whole backup of at most %d MiB", largestBackup>>20).Fix("Give a file that `dmctl backup` has written.")
	case b.Format > backupFormat:
		return b, dmerr.Unsupported.New("the backup has format %d, and this dm-master reads up to %d", b.Format, backupFormat).Fix("Run the release that wrote it.")
	case b.Seal != "" && security.Decrypt(s.cfg.SecretKey, b.Seal) != sealCheck:
		return b, dmerr.BadConfig.New("the backup is encrypted with a key that this master lacks").Fix("Start the masters with the --secret-key-path that the lost ones had.")
	}
	return b, nil
}

// restoration is what a restore is about to write.
type restoration struct {
	cluster *scheduler.Cluster
	// first starts no subtask. tasks holds, by task, the keys that do.
	first store.Batch
	tasks map[string]map[string]string
	notes map[string]bool
}

func (r *restoration) add(ctx context.Context, etcd *clientv3.Client, kind keptKeys, key, value string) error {
	parts, err := store.Parts(kind.prefix, key)
	if err != nil || len(parts) < max(kind.source, kind.task) {
		return cmp.Or(err, errors.New("it has too few parts"))
	}
	switch {
	case kind.source > 0 && r.cluster.HasSource(parts[kind.source-1]):
		r.notes[fmt.Sprintf("Source %q exists, and is left as it is.", parts[kind.source-1])] = true
		return nil
	case kind.task > 0 && len(r.cluster.Tasks[parts[kind.task-1]]) > 0:
		r.notes[fmt.Sprintf("Task %q exists, and is left as it is.", parts[kind.task-1])] = true
		return nil
	case kind.source+kind.task == 0:
		if found, err := store.Read(ctx, etcd, clientv3.OpGet(key)); err != nil || len(found[0]) > 0 {
			return err
		}
	}
	switch kind.prefix {
	case store.SourcePrefix:
		source, err := config.DecodeSource(value)
		if err != nil {
			return err
		}
		if source.From.Password == config.Mask {
			r.notes[fmt.Sprintf("Source %q needs its password: run `dmctl operate-source update <file>`.", parts[0])] = true
		}
	case store.SubtaskPrefix:
		subtask, err := config.DecodeSubtask(value)
		if err != nil {
			return err
		}
		if subtask.To.Password == config.Mask {
			r.notes[fmt.Sprintf("Task %q needs its target's password: run `dmctl update-task <file>`.", parts[1])] = true
		}
		fallthrough
	case store.StagePrefix:
		if r.tasks[parts[1]] == nil {
			r.tasks[parts[1]] = map[string]string{}
		}
		r.tasks[parts[1]][key] = value
		return nil
	}
	r.first.PutText(key, value)
	return nil
}
