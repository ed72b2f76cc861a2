package console

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/health"
	"github.com/shardmerge/dm/dm/internal/front/web"
	"github.com/shardmerge/dm/dm/pb"
)

// namedShards is how many shards of each schema a lock's page names. A search finds the others.
const namedShards = 8

// group is a lock's shards of one schema, under the letter of their column.
type group struct {
	*pb.SchemaGroup
	Letter  string
	Unnamed int32
}

func lockPage(r request) (page, error) {
	lock, err := r.actions.LockView(r.ctx, control.LockQuery{LockOrTask: r.Get("lock"), Match: strings.TrimSpace(r.Get("match")), Shards: namedShards})
	if err != nil {
		return page{}, err
	}
	task, err := r.viewOf(lock.Task)
	groups := make([]group, len(lock.Groups))
	for i, g := range lock.Groups {
		groups[i] = group{g, health.Letter(i), g.ShardCount - int32(len(g.Shards))}
	}
	return page{"lock", lock.Target, struct {
		Lock     *pb.LockView
		Task     taskView
		Match    string
		Groups   []group
		Unshown  int32
		Subjects []health.Subject
	}{lock, task, r.Get("match"), groups, lock.GroupCount - int32(len(groups)), health.Compare(lock)}}, err
}

// rulingLink and request.ruling are each other's inverse.
func rulingLink(unlock *pb.UnlockDDLLockRequest) string {
	query := []string{"lock", unlock.ID, "op", unlock.Op.String()}
	if unlock.ForceRemove {
		return link("lock/ruling", append(query, "all", "1")...)
	}
	return link("lock/ruling", append(query, "source", unlock.Sources[0], "database", unlock.Database, "table", unlock.Table, "at", unlock.At)...)
}

func (r request) ruling(dryRun bool) *pb.UnlockDDLLockRequest {
	return &pb.UnlockDDLLockRequest{
		ID: r.Get("lock"), Op: pb.UnlockDDLLockOp(pb.UnlockDDLLockOp_value[r.Get("op")]), ActionGiven: true, ForceRemove: r.Has("all"),
		Sources: r.Values["source"], Database: r.Get("database"), Table: r.Get("table"), At: r.Get("at"),
		Operator: web.Operator(r.ctx), DryRun: dryRun,
	}
}

// foresee returns what the request's ruling would do now, and a digest of that.
func (r request) foresee() (consequence, digest string, err error) {
	consequence, err = r.actions.UnlockLock(r.ctx, r.ruling(true))
	sum := sha256.Sum256([]byte(consequence))
	return consequence, hex.EncodeToString(sum[:]), err
}

func rulingPage(r request) (page, error) {
	consequence, digest, err := r.foresee()
	unlock := r.ruling(false)
	return page{"ruling", "Confirm the ruling", struct {
		*pb.UnlockDDLLockRequest
		Exec                bool
		Consequence, Digest string
	}{unlock, unlock.Op == pb.UnlockDDLLockOp_ExecLock, consequence, digest}}, err
}

// rule refuses if the consequence is no longer the one that was confirmed, as when more shards are held by now.
func rule(r request) (outcome, error) {
	consequence, digest, err := r.foresee()
	if err != nil {
		return outcome{}, err
	}
	if digest != r.Get("seen") {
		return outcome{Report: consequence}, dmerr.Overtaken.New("the lock has changed since this page was shown, so nothing was ruled").
			Fix("Load the page again to confirm what the ruling would do now.")
	}
	done, err := r.actions.UnlockLock(r.ctx, r.ruling(false))
	return outcome{Title: "The ruling is made.", Report: done, next: link("lock", "lock", r.Get("lock"))}, err
}

func historyPage(r request) (page, error) {
	rulings, err := r.actions.LockHistory(r.ctx, r.Get("of"))
	if err != nil {
		return page{}, err
	}
	events, err := r.actions.Events(r.ctx, r.Get("of"))
	slices.Reverse(rulings)
	slices.Reverse(events)
	return page{"rulings", "Rulings", struct {
		Of      string
		Rulings few[*pb.Ruling]
		Events  few[*pb.HistoryEvent]
	}{r.Get("of"), fewOf(rulings, 10*listed), fewOf(events, 10*listed)}}, err
}
