package store

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// The bounds of one transaction, within etcd's own defaults.
const (
	txnOps   = 120
	txnBytes = 1 << 20
)

// Batch collects changes to etcd, in order, and commits them in transactions of bounded size.
type Batch struct {
	list []write
}

type write struct {
	key string
	op  clientv3.Op
	// glued counts the following writes that share this one's transaction, if they fit in one.
	glued int
}

// Put writes a value as JSON.
func (w *Batch) Put(key string, value any) {
	w.list = append(w.list, write{key: key, op: PutJSON(key, value)})
}

// PutText writes a value as it is.
func (w *Batch) PutText(key, value string) {
	w.list = append(w.list, write{key: key, op: clientv3.OpPut(key, value)})
}

// Delete deletes a key.
func (w *Batch) Delete(key string) {
	w.list = append(w.list, write{key: key, op: clientv3.OpDelete(key)})
}

// DeleteAt deletes a key unless it has been written since the given revision.
func (w *Batch) DeleteAt(key string, revision int64) {
	unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", revision)
	w.list = append(w.list, write{key: key, op: clientv3.OpTxn([]clientv3.Cmp{unchanged}, []clientv3.Op{clientv3.OpDelete(key)}, nil)})
}

// Together keeps what add writes in one transaction, if it fits in one.
func (w *Batch) Together(add func()) {
	first := len(w.list)
	add()
	if len(w.list) > first {
		w.list[first].glued = len(w.list) - first - 1
	}
}

// Extend takes over another's writes.
func (w *Batch) Extend(other *Batch) {
	w.list, other.list = append(w.list, other.list...), nil
}

// Commit makes the writes and empties the batch. It does nothing if there are none.
func (w *Batch) Commit(ctx context.Context, fenced Fenced) error {
	for rest := w.list; len(rest) > 0; {
		var ops []clientv3.Op
		keys, size := map[string]bool{}, 0
		for _, next := range rest {
			needed := 0
			for _, glued := range rest[len(ops) : len(ops)+min(next.glued, txnOps)+1] {
				needed += len(glued.key) + len(glued.op.ValueBytes())
			}
			// etcd refuses a transaction that writes a key twice.
			if len(ops) > 0 && (keys[next.key] || len(ops)+next.glued >= txnOps || size+needed > txnBytes) {
				break
			}
			ops, keys[next.key], size = append(ops, next.op), true, size+len(next.key)+len(next.op.ValueBytes())
		}
		if _, err := fenced.Commit(ctx, ops...); err != nil {
			return err
		}
		rest = rest[len(ops):]
	}
	w.list = nil
	return nil
}
