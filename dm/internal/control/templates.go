package control

import (
	"context"
	"encoding/json"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
)

// A task template is a task of the HTTP API that is only stored, as its JSON. It may hold a password.

func templateKey(name string) string { return store.Key(store.TaskTemplatePrefix, name) }

func noTemplate(name string) error {
	return dmerr.TaskMissing.New("there is no task template %q", name).Fix("Templates are made and listed through the HTTP API.")
}

// PutTaskTemplate stores a template. Unless overwrite is set, one of that name must not exist.
func (s *Service) PutTaskTemplate(ctx context.Context, name string, document []byte, overwrite bool) error {
	if name == "" || !json.Valid(document) {
		return dmerr.BadRequest.New("a task template needs a name, and a task in JSON").Fix("Give both.")
	}
	var absent []clientv3.Cmp
	if !overwrite {
		absent = append(absent, clientv3.Compare(clientv3.Version(templateKey(name)), "=", 0))
	}
	stored, err := s.store.CommitIf(ctx, absent, clientv3.OpPut(templateKey(name), string(document)))
	if err == nil && !stored {
		return dmerr.TaskExists.New("task template %q exists already", name).Fix("Give it another name, or overwrite it.")
	}
	return err
}

// TaskTemplate returns a template.
func (s *Service) TaskTemplate(ctx context.Context, name string) ([]byte, error) {
	found, err := store.Read(ctx, s.etcd, clientv3.OpGet(templateKey(name)))
	if err != nil {
		return nil, err
	}
	if len(found[0]) == 0 {
		return nil, noTemplate(name)
	}
	return found[0][0].Value, nil
}

// TaskTemplates returns all templates, in order of name.
func (s *Service) TaskTemplates(ctx context.Context) (documents [][]byte, err error) {
	found, err := store.Read(ctx, s.etcd, store.Scan(store.TaskTemplatePrefix))
	if err != nil {
		return nil, err
	}
	for _, kv := range found[0] {
		documents = append(documents, kv.Value)
	}
	return documents, nil
}

// DeleteTaskTemplate deletes a template.
func (s *Service) DeleteTaskTemplate(ctx context.Context, name string) error {
	exists := clientv3.Compare(clientv3.Version(templateKey(name)), ">", 0)
	deleted, err := s.store.CommitIf(ctx, []clientv3.Cmp{exists}, clientv3.OpDelete(templateKey(name)))
	if err == nil && !deleted {
		return noTemplate(name)
	}
	return err
}
