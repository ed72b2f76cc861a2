package control

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
)

// backupFormat is the version of the backup file, which is gzipped JSON.
const backupFormat = 1

type backup struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	// Seal is sealCheck, encrypted with the key that the secret values are. It is empty if their secrets are left out.
	Seal string `json:"seal,omitempty"`
	// Keys holds etcd's keys, and Locks the locks of each task.
	Keys  map[string]string          `json:"keys"`
	Locks map[string]json.RawMessage `json:"locks,omitempty"`
}

const sealCheck = "dm backup"

// keptKeys is a kind of key that a backup holds.
type keptKeys struct {
	prefix string
	// source and task say which part of a key, from 1, names what it belongs to.
	source, task int
	// redact is set if the value may hold a secret. It returns the value without, or nothing to leave it out.
	redact func(value string) (string, error)
}

// Members, bindings and the messages of a run are made anew. A request for a resync may have been carried
// out since, and must not delete rows a second time.
var backedUp = []keptKeys{
	{prefix: store.SourcePrefix, source: 1, redact: redactSource},
	{prefix: store.RelayStagePrefix, source: 1},
	{prefix: store.RelayWorkerPrefix},
	{prefix: store.TaskTemplatePrefix, redact: func(string) (string, error) { return "", nil }},
	{prefix: store.HistoryPrefix, task: 1},
	{prefix: store.BeganPrefix, task: 1},
	{prefix: store.TaskArgsPrefix, task: 1},
	{prefix: store.ValidatorStagePrefix, task: 2},
	{prefix: store.SubtaskPrefix, task: 2, redact: redactSubtask},
	{prefix: store.StagePrefix, task: 2},
}

func redactSource(value string) (string, error) {
	source, err := config.DecodeSource(value)
	if err != nil || !hasSecret(source.From) {
		return value, err
	}
	mask(&source.From)
	return source.TOML()
}

func redactSubtask(value string) (string, error) {
	subtask, err := config.DecodeSubtask(value)
	if err != nil || !hasSecret(subtask.From) && !hasSecret(subtask.To) {
		return value, err
	}
	for _, db := range []*config.DB{&subtask.From, &subtask.To} {
		if hasSecret(*db) {
			mask(db)
		}
	}
	return subtask.TOML()
}

func hasSecret(db config.DB) bool { return db.Password != "" || db.Security != nil }

const secretsLeftOut = "Passwords, TLS keys and task templates are left out, since the master has no --secret-key-path to encrypt them with. " +
	"After a restore, `operate-source update` and `update-task` put the passwords back."

// BackUp returns all that the masters know and that neither the workers nor the target can tell, with a summary.
func (s *Service) BackUp(ctx context.Context) (file []byte, summary string, err error) {
	b := backup{Format: backupFormat, Time: time.Now().UTC(), Keys: map[string]string{}}
	if b.Locks, err = s.optimist.BackUp(ctx); err != nil {
		return nil, "", err
	}
	if s.cfg.SecretKey != nil {
		if b.Seal, err = s.Encrypt(sealCheck); err != nil {
			return nil, "", err
		}
	}
	reads := make([]clientv3.Op, len(backedUp))
	for i, kind := range backedUp {
		reads[i] = store.Scan(kind.prefix)
	}
	found, err := store.Read(ctx, s.etcd, reads...)
	if err != nil {
		return nil, "", err
	}
	notice := ""
	for i, kind := range backedUp {
		hide := kind.redact
		if b.Seal != "" {
			hide = s.Encrypt
		}
		for _, kv := range found[i] {
			value := string(kv.Value)
			if kind.redact != nil {
				if value, err = hide(value); err != nil {
					return nil, "", store.Corrupt(string(kv.Key), err)
				}
				if b.Seal == "" && value != string(kv.Value) {
					notice = "\n" + secretsLeftOut
				}
			}
			if value != "" || kind.redact == nil {
				b.Keys[string(kv.Key)] = value
			}
		}
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	err = errors.Join(json.NewEncoder(packer).Encode(b), packer.Close())
	return packed.Bytes(), fmt.Sprintf("The backup holds %d sources and %d subtasks, with their rulings and history.%s",
		b.count(store.SourcePrefix), b.count(store.SubtaskPrefix), notice), err
}

func (b *backup) count(prefix string) (keys int) {
	for key := range b.Keys {
		if strings.HasPrefix(key, prefix) {
			keys++
		}
	}
	return keys
}
