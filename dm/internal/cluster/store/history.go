package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Prefixes of what outlasts stop-task, and goes with --remove-meta.
const (
	// HistoryPrefix holds a list of Events by task, source and chapter.
	HistoryPrefix = OwnPrefix + "history/"
	// BeganPrefix holds an empty value by task and source, once the source has had a checkpoint.
	BeganPrefix = OwnPrefix + "began/"
)

// BeganKey exists once a source has had a checkpoint in a task.
func BeganKey(task, source string) string { return Key(BeganPrefix, task, source) }

// The bounds of one list of events, which keep it well under etcd's request limit.
const keptEvents, detailRunes = 200, 400

// Event is a line of a task's history.
type Event struct {
	Time   time.Time `json:"time"`
	Source string    `json:"source,omitempty"`
	What   string    `json:"what"`
	Shard  string    `json:"shard,omitempty"`
	At     string    `json:"at,omitempty"`
	Detail string    `json:"detail,omitempty"`
}

// AddEvents appends to a list that has one writer, and forgets its oldest events.
func AddEvents(ctx context.Context, fenced Fenced, key string, added []Event) error {
	events, err := readEvents(ctx, fenced.Client, clientv3.OpGet(key))
	if err != nil {
		return err
	}
	for _, event := range added {
		event.Detail = fmt.Sprintf("%.*s", detailRunes, event.Detail)
		events = append(events, event)
	}
	_, err = fenced.Commit(ctx, PutJSON(key, events[max(0, len(events)-keptEvents):]))
	return err
}

// Events returns a task's history, oldest first.
func Events(ctx context.Context, cli *clientv3.Client, task string) ([]Event, error) {
	events, err := readEvents(ctx, cli, Scan(Prefix(HistoryPrefix, task)))
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	return events, err
}

func readEvents(ctx context.Context, cli *clientv3.Client, read clientv3.Op) (events []Event, err error) {
	found, err := Read(ctx, cli, read)
	if err != nil {
		return nil, err
	}
	for _, kv := range found[0] {
		some, err := Decode[[]Event](kv)
		if err != nil {
			return nil, err
		}
		events = append(events, some...)
	}
	return events, nil
}
