package master

import (
	"cmp"
	"context"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/httpapi"
	"github.com/shardmerge/dm/dm/pb"
)

// OperateSource creates, updates, removes or lists sources.
func (s *server) OperateSource(ctx context.Context, request *pb.OperateSourceRequest) (*pb.OperateSourceResponse, error) {
	var (
		names  = control.SourceNames{IDs: request.SourceID, Files: request.Config}
		stored control.Stored
		err    error
	)
	switch op := request.Op; {
	case request.WorkerName != "" && op != pb.SourceOp_StartSource:
		err = dmerr.BadRequest.New("a worker can be named only when a source is created").Fix("Leave --worker out.")
	case len(names.IDs) > 0 && (op == pb.SourceOp_StartSource || op == pb.SourceOp_UpdateSource):
		err = dmerr.BadRequest.New("a source is created or updated from its file").Fix("Give the path of a source file, and no source ID.")
	case op == pb.SourceOp_StartSource:
		stored, err = actions(ctx).CreateSources(ctx, names.Files, request.WorkerName)
	case op == pb.SourceOp_UpdateSource:
		stored, err = actions(ctx).UpdateSources(ctx, names.Files)
	case op == pb.SourceOp_StopSource:
		stored.Sources, err = actions(ctx).RemoveSources(ctx, names)
	case op == pb.SourceOp_ShowSource:
		stored.Sources, err = actions(ctx).Sources(ctx, names)
	default:
		err = dmerr.BadRequest.New("a source cannot be given the operation %s", op).Fix("Use create, update, stop or show.")
	}
	reply := &pb.OperateSourceResponse{Sources: sourceReplies(stored.Sources)}
	reply.Result, reply.Msg = outcome(strings.Join(stored.Notices, "\n"), err)
	return reply, nil
}

// RegisterWorker records a worker, and gives it the key that decrypts passwords.
func (s *server) RegisterWorker(ctx context.Context, request *pb.RegisterWorkerRequest) (*pb.RegisterWorkerResponse, error) {
	if err := actions(ctx).RegisterWorker(ctx, store.Worker{Name: request.Name, Addr: request.Address}); err != nil {
		return &pb.RegisterWorkerResponse{Msg: refusal(err)}, nil
	}
	return &pb.RegisterWorkerResponse{Result: true, SecretKey: s.cfg.SecretKey}, nil
}

// ListMember lists the kinds of member that are asked for, or all of them.
func (s *server) ListMember(ctx context.Context, request *pb.ListMemberRequest) (*pb.ListMemberResponse, error) {
	members, err := listMembers(ctx, request)
	reply := &pb.ListMemberResponse{Members: members}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

func listMembers(ctx context.Context, request *pb.ListMemberRequest) ([]*pb.Members, error) {
	all := !request.Leader && !request.Master && !request.Worker
	var members []*pb.Members
	if all || request.Leader {
		leader := actions(ctx).Leader(request.Names)
		members = append(members, &pb.Members{Member: &pb.Members_Leader{Leader: &pb.ListLeaderMember{Name: leader.Name, Addr: leader.Addr}}})
	}
	if all || request.Master {
		masters, err := actions(ctx).Masters(ctx, request.Names)
		if err != nil {
			return nil, err
		}
		list := &pb.ListMasterMember{}
		for _, m := range masters {
			list.Masters = append(list.Masters, &pb.MasterInfo{Name: m.Name, MemberID: m.ID, Alive: m.Alive, PeerURLs: m.PeerURLs, ClientURLs: m.ClientURLs})
		}
		members = append(members, &pb.Members{Member: &pb.Members_Master{Master: list}})
	}
	if all || request.Worker {
		workers, err := actions(ctx).Workers(ctx, request.Names)
		if err != nil {
			return nil, err
		}
		list := &pb.ListWorkerMember{}
		for _, w := range workers {
			list.Workers = append(list.Workers, &pb.WorkerInfo{Name: w.Name, Addr: w.Addr, Stage: w.Stage(), Source: cmp.Or(w.Source, w.Relay)})
		}
		members = append(members, &pb.Members{Member: &pb.Members_Worker{Worker: list}})
	}
	return members, nil
}

// GetCfg returns the configuration of a task, a source or a member, without its secrets.
func (s *server) GetCfg(ctx context.Context, request *pb.GetCfgRequest) (*pb.GetCfgResponse, error) {
	var (
		reply = &pb.GetCfgResponse{}
		err   error
	)
	switch request.Type {
	case pb.CfgType_TaskType:
		reply.Cfg, err = actions(ctx).TaskConfig(ctx, request.Name)
	case pb.CfgType_SourceType:
		reply.Cfg, err = actions(ctx).SourceConfig(ctx, request.Name)
	case pb.CfgType_MasterType:
		reply.Cfg, err = actions(ctx).MasterConfig(ctx, request.Name)
	case pb.CfgType_WorkerType:
		reply.Cfg, err = actions(ctx).WorkerConfig(ctx, request.Name)
	case pb.CfgType_TaskTemplateType:
		var document []byte
		if document, err = actions(ctx).TaskTemplate(ctx, request.Name); err == nil {
			reply.Cfg, err = httpapi.TemplateFile(document)
		}
	default:
		err = dmerr.Unsupported.New("configurations of type %s are not supported", request.Type).Fix("Ask for a task, a template, a source, a master or a worker.")
	}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// ListTaskConfigs returns the file of each task.
func (s *server) ListTaskConfigs(ctx context.Context, _ *pb.ListConfigsRequest) (*pb.ListTaskConfigsResponse, error) {
	exported, err := actions(ctx).ExportTasks(ctx)
	reply := &pb.ListTaskConfigsResponse{TaskConfigs: exported.Files}
	reply.Result, reply.Msg = outcome(exported.Notice, err)
	return reply, nil
}

// ListSourceConfigs returns the file of each source.
func (s *server) ListSourceConfigs(ctx context.Context, _ *pb.ListConfigsRequest) (*pb.ListSourceConfigsResponse, error) {
	exported, relays, err := actions(ctx).ExportSources(ctx)
	reply := &pb.ListSourceConfigsResponse{SourceConfigs: exported.Files, RelayWorkers: relays}
	reply.Result, reply.Msg = outcome(exported.Notice, err)
	return reply, nil
}

// GetMasterCfg returns this master's settings, whether or not it leads.
func (s *server) GetMasterCfg(context.Context, *pb.GetMasterCfgRequest) (*pb.GetMasterCfgResponse, error) {
	text, err := s.cfg.MaskedTOML()
	return &pb.GetMasterCfgResponse{Cfg: text}, err
}

// GetSubTaskCfg returns a task's subtasks in their stored form, without their secrets.
func (s *server) GetSubTaskCfg(ctx context.Context, request *pb.GetSubTaskCfgRequest) (*pb.GetSubTaskCfgResponse, error) {
	texts, err := actions(ctx).SubtaskConfigs(ctx, request.Name)
	reply := &pb.GetSubTaskCfgResponse{Cfgs: texts}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

// Encrypt encrypts a password.
func (s *server) Encrypt(ctx context.Context, request *pb.EncryptRequest) (*pb.EncryptResponse, error) {
	text, err := actions(ctx).Encrypt(request.Plaintext)
	reply := &pb.EncryptResponse{Ciphertext: text}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}
