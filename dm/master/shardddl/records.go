package shardddl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/klauspost/compress/s2"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/shardmerge/dm/dm/internal/cluster/store"
)

// A lock's keys hold JSON objects. One too large for a request to etcd is compressed and cut into
// parts, and its key holds their number instead.
const (
	partPrefix = store.OwnPrefix + "shard-lock-part/" // task, the key, number
	// A decision that takes several transactions is first stored here whole, as a list of records.
	redoPrefix = store.OwnPrefix + "shard-lock-redo/" // task, schema, table

	partBytes = 256 << 10
	// The bounds of a decision that is stored without that, within those of a store.Batch.
	decisionRecords = 100
	decisionBytes   = 3 * partBytes
)

// record is a key's next value. With none the key is deleted.
type record struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value,omitempty"`
}

func recordOf(key string, value any) record {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // The lock's types hold nothing that JSON cannot.
	}
	return record{Key: key, Value: encoded}
}

// parts holds the number of parts of each key that has any.
type parts map[string]int

func partKey(task, key string, number int) string {
	return store.Key(partPrefix, task, key, strconv.Itoa(number))
}

// writeAll stores a lock's decision so that a new leader finds all of it or none.
func (p parts) writeAll(w *store.Batch, task, redoKey string, records []record) {
	size, whole := 0, len(records) <= decisionRecords
	for _, r := range records {
		size += len(r.Key) + len(r.Value)
		whole = whole && size <= decisionBytes && len(r.Value) <= partBytes && p[r.Key] == 0
	}
	if !whole {
		p.write(w, task, recordOf(redoKey, records))
		p.redo(w, task, redoKey, records)
		return
	}
	w.Together(func() {
		for _, r := range records {
			p.write(w, task, r)
		}
	})
}

func (p parts) redo(w *store.Batch, task, redoKey string, records []record) {
	for _, r := range records {
		p.write(w, task, r)
	}
	p.write(w, task, record{Key: redoKey})
}

// write stores a record: its parts, then its key, and then it deletes the parts that are left over.
func (p parts) write(w *store.Batch, task string, r record) {
	count := 0
	if len(r.Value) > partBytes {
		for part := range slices.Chunk(s2.Encode(nil, r.Value), partBytes) {
			w.Put(partKey(task, r.Key, count), part)
			count++
		}
		r.Value = json.RawMessage(strconv.Itoa(count))
	}
	if r.Value == nil {
		w.Delete(r.Key)
	} else {
		w.Put(r.Key, r.Value)
	}
	for number := count; number < p[r.Key]; number++ {
		w.Delete(partKey(task, r.Key, number))
	}
	if p[r.Key] = count; count == 0 {
		delete(p, r.Key)
	}
}

// readParts returns the stored parts by their own keys, and how many each key has.
func readParts(found snapshot) (map[string][]byte, parts, error) {
	contents, counts := map[string][]byte{}, parts{}
	return contents, counts, each(found, partPrefix, 3, func(names []string, kv *mvccpb.KeyValue, part []byte) {
		number, _ := strconv.Atoi(names[2]) // A part that is misnamed is missed by assemble.
		contents[string(kv.Key)], counts[names[1]] = part, max(counts[names[1]], number+1)
	})
}

// assemble gives the keys under a prefix whose values are in parts those values.
func assemble(found snapshot, prefix string, contents map[string][]byte) error {
	for _, kv := range found[prefix] {
		count, err := strconv.Atoi(string(kv.Value))
		if err != nil {
			continue
		}
		names, err := store.Parts(prefix, string(kv.Key))
		if err != nil {
			return err
		}
		pieces := make([][]byte, 0, len(contents))
		for number := range min(count, len(contents)) {
			pieces = append(pieces, contents[partKey(names[0], string(kv.Key), number)])
		}
		if kv.Value, err = s2.Decode(nil, bytes.Join(pieces, nil)); err != nil {
			return store.Corrupt(string(kv.Key), fmt.Errorf("its %d parts do not fit together: %w", count, err))
		}
	}
	return nil
}

// errRedone has the locks read again.
var errRedone = errors.New("the last leader had stored a decision in part, and it has been completed")

// unpack makes the locks' keys in a snapshot ready to be decoded. If a decision was cut short, it
// stores the rest and returns errRedone.
func (c *coordinator) unpack(found snapshot) error {
	contents, counts, err := readParts(found)
	if err == nil {
		err = assemble(found, redoPrefix, contents)
	}
	if err != nil {
		return err
	}
	for key, count := range counts {
		c.parts[key] = max(c.parts[key], count)
	}
	var rest store.Batch
	if err := each(found, redoPrefix, 3, func(names []string, kv *mvccpb.KeyValue, records []record) {
		c.parts.redo(&rest, names[0], string(kv.Key), records)
	}); err != nil {
		return err
	}
	if len(found[redoPrefix]) > 0 {
		return errors.Join(rest.Commit(c.ctx, c.Store), errRedone)
	}
	return errors.Join(assemble(found, headPrefix, contents), assemble(found, groupPrefix, contents), assemble(found, memberPrefix, contents))
}
