package console

import (
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/web"
)

func sourcesPage(r request) (page, error) {
	sources, err := r.actions.SourceSettings(r.ctx)
	return page{"sources", "Sources", sources}, err
}

func addSource(r request) (outcome, error) {
	field := func(name string) string { return strings.TrimSpace(r.Get(name)) }
	port, err := strconv.Atoi(field("port"))
	if err != nil {
		return outcome{}, dmerr.BadRequest.New("the port is not a number").Fix("MySQL's is usually 3306.")
	}
	source := config.NewSource()
	source.SourceID, source.EnableGTID = field("id"), r.Has("gtid")
	source.From.Host, source.From.Port, source.From.User, source.From.Password = field("host"), port, field("user"), r.Get("password")
	pem := func(name string) string { return base64.StdEncoding.EncodeToString([]byte(field(name))) }
	if tls := (config.Security{SSLCABase64: pem("ca"), SSLCertBase64: pem("cert"), SSLKeyBase64: pem("key")}); tls.Enabled() {
		source.From.Security = &tls
	}
	file, err := source.File()
	if err != nil {
		return outcome{}, err
	}
	created, err := r.actions.CreateSources(r.ctx, []string{file}, "")
	return outcome{Title: "Source " + source.SourceID + " is added.", Notes: created.Notices, next: link("sources")}.on(created.Sources), web.WithoutLine(err)
}

func clusterPage(r request) (page, error) {
	masters, err := r.actions.Masters(r.ctx, nil)
	if err != nil {
		return page{}, err
	}
	workers, err := r.actions.Workers(r.ctx, nil)
	return page{"cluster", "Cluster", struct {
		Leader  string
		Masters []control.Master
		Workers []*scheduler.Worker
	}{r.actions.Leader(nil).Name, masters, workers}}, err
}
