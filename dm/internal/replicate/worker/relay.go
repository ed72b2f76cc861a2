package worker

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/base/security"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/db/dbconn"
	"github.com/shardmerge/dm/dm/internal/replicate/unit"
	"github.com/shardmerge/dm/dm/internal/source/binlog"
	"github.com/shardmerge/dm/dm/internal/source/relay"
	"github.com/shardmerge/dm/dm/pb"
)

// relayOrder is what etcd asks of this worker's relay log.
type relayOrder struct {
	source, config string
	// named says that start-relay has named this worker, so that others may keep a relay log too.
	named, paused bool
}

// keeper keeps a relay log as one order says. Its successor takes the log over if it is in the same directory.
type keeper struct {
	relayOrder
	log     *relay.Log
	options relay.Options
	stop    context.CancelFunc
	done    chan struct{}
}

// wantedRelay returns the order, and the source if that asks for a relay log at all.
func (w *worker) wantedRelay(v *view) (relayOrder, *config.Source) {
	order := relayOrder{source: v.served(w.cfg.Name)}
	order.config = v.value(store.SourceKey(order.source))
	order.named = v.value(store.RelayWorkerKey(w.cfg.Name)) == order.source
	// The subtasks report a source that cannot be read.
	source, err := config.DecodeSource(order.config)
	if order.config == "" || err != nil || !source.EnableRelay && !order.named {
		return relayOrder{}, nil
	}
	if kv := v.keys[store.RelayStageKey(order.source)]; kv != nil {
		stage, _ := store.Decode[store.Stage](kv)
		order.paused = stage.Expect == pb.Stage_Paused
	}
	order.paused = order.paused || !source.Enable
	return order, source
}

// adoptRelay starts, steers or stops the relay log to match the view. It needs mu, and waits for nothing.
func (w *worker) adoptRelay(ctx context.Context, secretKey []byte, v *view) {
	w.exportRelayMetrics(v.served(w.cfg.Name))
	order, source := w.wantedRelay(v)
	previous := w.relay.Load()
	if previous != nil && previous.relayOrder == order {
		return
	}
	var next *keeper
	if source != nil {
		next = w.newKeeper(order, source, secretKey, previous)
	}
	if w.relay.Store(next); previous != nil {
		previous.stop()
		if next == nil || next.log != previous.log {
			w.alive.Go(func() {
				<-previous.done
				previous.log.Close()
			})
		}
	}
	if next == nil {
		return
	}
	ctx, next.stop = context.WithCancel(ctx)
	w.alive.Go(func() {
		defer close(next.done)
		defer func() { _ = next.options.Upstream.DB.Close() }()
		if previous != nil {
			<-previous.done
		}
		next.log.Keep(ctx, next.options)
		<-ctx.Done()
	})
}

func (w *worker) newKeeper(order relayOrder, source *config.Source, secretKey []byte, previous *keeper) *keeper {
	logger := w.logger.With(zap.String("source", order.source))
	source.From.Password = security.Decrypt(secretKey, source.From.Password)
	db, err := dbconn.Upstream(source.From)
	if err != nil {
		logger.Error("cannot keep a relay log", zap.Error(err))
		return nil
	}
	if order.named {
		// A server ends a dump when another takes its replica id.
		source.ServerID = 0
	}
	// A source's ID may be ".." or hold a slash.
	dir := filepath.Join(cmp.Or(w.cfg.RelayDir, source.RelayDir, "relay-dir"), strings.ReplaceAll(url.PathEscape(order.source), ".", "%2E"))
	k := &keeper{relayOrder: order, log: relay.New(dir, logger), done: make(chan struct{})}
	if previous != nil && previous.log.Dir() == dir {
		k.log = previous.log
	}
	k.options = relay.Options{
		Source: source, Paused: order.paused,
		Upstream: binlog.Source{DB: db, Config: source.From, Flavor: source.Flavor, GTID: source.EnableGTID, ServerID: source.ServerID, Logger: logger},
		Needs:    func(ctx context.Context) ([]relay.Need, error) { return needs(ctx, w.etcd, order.source, secretKey) },
	}
	return k
}

// status is nil without a relay log.
func (k *keeper) status(ctx context.Context) *pb.RelayStatus {
	if k == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	head, err := k.options.Upstream.Head(ctx)
	now := k.log.Status()
	status := &pb.RelayStatus{RelaySubDir: now.Segment, FirstBinlog: now.First, Bytes: now.Bytes}
	if now.First != "" {
		status.RelayBinlog, status.RelayBinlogGtid = now.End.String(), now.End.GTID()
	}
	if err == nil {
		status.MasterBinlog, status.MasterBinlogGtid = head.String(), head.GTID()
		status.RelayCatchUpMaster = now.First != "" && (now.Writing && head.Point().Before(now.End.Point()) || status.RelayBinlog == status.MasterBinlog)
	}
	switch {
	case k.paused && now.Writing:
		status.Stage = pb.Stage_Pausing
	case k.paused:
		status.Stage = pb.Stage_Paused
	case now.Writing || now.Failure != nil:
		status.Stage = pb.Stage_Running
	default:
		status.Stage = pb.Stage_New
	}
	if now.Failure != nil {
		status.Result = unit.Failure(now.Failure)
	}
	return status
}

// warning says that the relay log fails, which a subtask's own status would not show, or is empty.
func (k *keeper) warning() string {
	if k == nil || k.log.Status().Failure == nil {
		return ""
	}
	return "the relay log stands still, so the binlog is read from the upstream; relayStatus says why"
}

// exportRelayMetrics labels them with the source that the worker serves, if any. It needs mu.
func (w *worker) exportRelayMetrics(source string) {
	if source == w.relaySource {
		return
	}
	if w.relaySource != "" {
		w.relayMetrics.Close()
	}
	if w.relaySource = source; source == "" {
		return
	}
	status := func() (now relay.Status) {
		if k := w.relay.Load(); k != nil {
			now = k.log.Status()
		}
		return now
	}
	w.relayMetrics = w.metrics.Open(prometheus.Labels{"source": source})
	w.relayMetrics.MustRegister(
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "dm_worker_relay_bytes", Help: "Size of the relay log's files."},
			func() float64 { return float64(status().Bytes) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "dm_worker_relay_failing", Help: "1 while an error keeps the relay log from being written."},
			func() float64 {
				if status().Failure != nil {
					return 1
				}
				return 0
			}))
}

// PurgeRelay deletes old files of the relay log.
func (w *worker) PurgeRelay(ctx context.Context, request *pb.PurgeRelayRequest) (*pb.CommonWorkerResponse, error) {
	reply := &pb.CommonWorkerResponse{Worker: w.cfg.Name}
	k := w.relay.Load()
	if k == nil {
		reply.Msg = dmerr.BadRequest.New("worker %q keeps no relay log", w.cfg.Name).Fix("Start one with `start-relay`.").Error()
		return reply, nil
	}
	removed, err := k.purge(ctx, request)
	reply.Source, reply.Result, reply.Msg = k.source, err == nil, fmt.Sprintf("Deleted %d files; the oldest is now %s.", removed, k.log.Status().First)
	if err != nil {
		reply.Msg = unit.Text(err.Error())
	}
	return reply, nil
}

func (k *keeper) purge(ctx context.Context, request *pb.PurgeRelayRequest) (int, error) {
	needs, err := k.options.Needs(ctx)
	switch {
	case err != nil:
		return 0, err
	case request.Inactive:
		return k.log.PurgeOlder(needs, time.Now())
	case request.Time > 0:
		return k.log.PurgeOlder(needs, time.Unix(request.Time, 0))
	}
	return k.log.PurgeBefore(needs, request.SubDir, request.Filename)
}
