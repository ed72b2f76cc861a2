package httpapi

import (
	"context"
	"encoding/base64"
	"slices"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/httpapi/spec"
	"github.com/shardmerge/dm/dm/internal/front/web"
)

func (a api) ListSources(ctx context.Context, request spec.ListSourcesRequestObject) (spec.ListSourcesResponseObject, error) {
	sources, err := a.actions(ctx).SourceSettings(ctx)
	if err != nil {
		return nil, err
	}
	if relay := request.Params.EnableRelay; relay != nil {
		sources = slices.DeleteFunc(sources, func(source control.Source) bool { return source.Relayed != *relay })
	}
	shown, err := a.show(ctx, sources, value(request.Params.WithStatus))
	return spec.ListSources200JSONResponse{Total: len(shown), Data: shown}, err
}

func (a api) GetSource(ctx context.Context, request spec.GetSourceRequestObject) (spec.GetSourceResponseObject, error) {
	source, err := a.source(ctx, request.SourceName, value(request.Params.WithStatus))
	return spec.GetSource200JSONResponse(source), err
}

func (a api) GetSourceStatus(ctx context.Context, request spec.GetSourceStatusRequestObject) (spec.GetSourceStatusResponseObject, error) {
	statuses, err := a.actions(ctx).Status(ctx, control.Selection{Sources: []string{request.SourceName}})
	return spec.GetSourceStatus200JSONResponse{Total: len(statuses), Data: each(statuses, sourceStatusJSON)}, err
}

func (a api) CreateSource(ctx context.Context, request spec.CreateSourceRequestObject) (spec.CreateSourceResponseObject, error) {
	source := config.NewSource()
	applySource(request.Body.Source, source)
	file, err := source.File()
	if err != nil {
		return nil, err
	}
	result, err := a.actions(ctx).CreateSources(ctx, []string{file}, value(request.Body.WorkerName))
	created, err := a.storedSource(ctx, source.SourceID, result, err)
	return spec.CreateSource201JSONResponse(created), err
}

func (a api) UpdateSource(ctx context.Context, request spec.UpdateSourceRequestObject) (spec.UpdateSourceResponseObject, error) {
	if err := sameName("source", request.SourceName, request.Body.Source.SourceName); err != nil {
		return nil, err
	}
	sources, err := a.actions(ctx).SourceSettings(ctx, request.SourceName)
	if err != nil {
		return nil, err
	}
	applySource(request.Body.Source, sources[0].Source)
	result, err := a.actions(ctx).ChangeSource(ctx, sources[0].Source)
	updated, err := a.storedSource(ctx, request.SourceName, result, err)
	return spec.UpdateSource200JSONResponse(updated), err
}

func (a api) DeleteSource(ctx context.Context, request spec.DeleteSourceRequestObject) (spec.DeleteSourceResponseObject, error) {
	return spec.DeleteSource204Response{}, a.actions(ctx).DeleteSource(ctx, request.SourceName, value(request.Params.Force))
}

func (a api) EnableSource(ctx context.Context, request spec.EnableSourceRequestObject) (spec.EnableSourceResponseObject, error) {
	return spec.EnableSource200Response{}, a.actions(ctx).EnableSource(ctx, request.SourceName, true)
}

func (a api) DisableSource(ctx context.Context, request spec.DisableSourceRequestObject) (spec.DisableSourceResponseObject, error) {
	return spec.DisableSource200Response{}, a.actions(ctx).EnableSource(ctx, request.SourceName, false)
}

func (a api) TransferSource(ctx context.Context, request spec.TransferSourceRequestObject) (spec.TransferSourceResponseObject, error) {
	results, err := a.actions(ctx).TransferSource(ctx, request.SourceName, request.Body.WorkerName)
	return spec.TransferSource200Response{}, stored(ctx, results, err)
}

func (a api) ListSourceSchemas(ctx context.Context, request spec.ListSourceSchemasRequestObject) (spec.ListSourceSchemasResponseObject, error) {
	names, err := a.actions(ctx).SourceCatalog(ctx, request.SourceName, "")
	return spec.ListSourceSchemas200JSONResponse(list(names)), err
}

func (a api) ListSourceTables(ctx context.Context, request spec.ListSourceTablesRequestObject) (spec.ListSourceTablesResponseObject, error) {
	names, err := a.actions(ctx).SourceCatalog(ctx, request.SourceName, request.SchemaName)
	return spec.ListSourceTables200JSONResponse(list(names)), err
}

func sameName(what, inPath, inBody string) error {
	if inPath == inBody {
		return nil
	}
	return dmerr.BadRequest.New("the path names %s %q, and the body %q", what, inPath, inBody).Fix("Give the same name in both: a %s cannot be renamed.", what)
}

// storedSource ends an action that stores a source.
func (a api) storedSource(ctx context.Context, id string, result control.Stored, err error) (spec.Source, error) {
	if err := stored(ctx, result.Sources, err); err != nil {
		return spec.Source{}, web.WithoutLine(err)
	}
	warn(ctx, result.Notices...)
	return a.source(ctx, id, false)
}

func (a api) source(ctx context.Context, id string, withStatus bool) (spec.Source, error) {
	sources, err := a.actions(ctx).SourceSettings(ctx, id)
	if err != nil {
		return spec.Source{}, err
	}
	shown, err := a.show(ctx, sources, withStatus)
	return shown[0], err
}

func (a api) show(ctx context.Context, sources []control.Source, withStatus bool) ([]spec.Source, error) {
	shown := each(sources, sourceJSON)
	if !withStatus {
		return shown, nil
	}
	statuses, err := a.actions(ctx).Status(ctx, control.Selection{Sources: each(sources, func(s control.Source) string { return s.SourceID })})
	for i, source := range sources {
		own := slices.DeleteFunc(slices.Clone(statuses), func(s *control.SourceStatus) bool { return s.Source.Source != source.SourceID })
		shown[i].StatusList, shown[i].TaskNameList = new(each(own, sourceStatusJSON)), new(list(source.Tasks))
	}
	return shown, err
}

func sourceJSON(s control.Source) spec.Source {
	return spec.Source{
		SourceName: s.SourceID, Enable: s.Enable, EnableGTID: s.EnableGTID, Flavor: optional(s.Flavor),
		Host: s.From.Host, Port: s.From.Port, User: s.From.User, Password: new(config.Mask), Security: securityJSON(s.From.Security),
		Purge: &spec.Purge{Interval: &s.Purge.Interval, Expires: &s.Purge.Expires, RemainSpace: &s.Purge.RemainSpace},
		RelayConfig: &spec.RelayConfig{
			EnableRelay: &s.EnableRelay, RelayDir: &s.RelayDir, RelayBinlogName: &s.RelayBinlogName, RelayBinlogGTID: &s.RelayBinlogGTID,
		},
	}
}

// applySource gives a source the settings that a request has.
func applySource(given spec.Source, s *config.Source) {
	s.SourceID, s.Enable, s.EnableGTID, s.Flavor = given.SourceName, given.Enable, given.EnableGTID, value(given.Flavor)
	s.From.Host, s.From.Port, s.From.User, s.From.Security = given.Host, given.Port, given.User, securityOf(given.Security, s.From.Security)
	set(&s.From.Password, given.Password)
	purge, relay := value(given.Purge), value(given.RelayConfig)
	set(&s.Purge.Interval, purge.Interval)
	set(&s.Purge.Expires, purge.Expires)
	set(&s.Purge.RemainSpace, purge.RemainSpace)
	set(&s.EnableRelay, relay.EnableRelay)
	set(&s.RelayDir, relay.RelayDir)
	set(&s.RelayBinlogName, relay.RelayBinlogName)
	set(&s.RelayBinlogGTID, relay.RelayBinlogGTID)
}

func securityJSON(s *config.Security) *spec.Security {
	if s == nil {
		return nil
	}
	return &spec.Security{CertAllowedCN: new(list(s.CertAllowedCN))}
}

// securityOf returns a request's TLS settings. Without contents they are the stored ones, as control shows them.
func securityOf(given *spec.Security, shown *config.Security) *config.Security {
	if given == nil {
		return nil
	}
	encode := func(pem string) string { return base64.StdEncoding.EncodeToString([]byte(pem)) }
	s := config.Security{SSLCABase64: encode(given.SSLCAContent), SSLCertBase64: encode(given.SSLCertContent), SSLKeyBase64: encode(given.SSLKeyContent)}
	if !s.Enabled() {
		s = value(shown)
	}
	s.CertAllowedCN = value(given.CertAllowedCN)
	return &s
}
