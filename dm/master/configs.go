package master

import (
	"context"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/cluster/scheduler"
	"github.com/shardmerge/dm/dm/internal/cluster/store"
	"github.com/shardmerge/dm/dm/internal/config"
	"github.com/shardmerge/dm/dm/pb"
)

// GetCfg returns the configuration of a task, a source or a member, without its secrets.
func (s *server) GetCfg(ctx context.Context, request *pb.GetCfgRequest) (*pb.GetCfgResponse, error) {
	text, err := s.configOf(ctx, request.Type, request.Name)
	reply := &pb.GetCfgResponse{Cfg: text}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}

func (s *server) configOf(ctx context.Context, kind pb.CfgType, name string) (string, error) {
	switch kind {
	case pb.CfgType_TaskType:
		subtasks, err := s.subtasksOf(ctx, name)
		if err != nil {
			return "", err
		}
		return config.TaskYAML(subtasks)
	case pb.CfgType_SourceType:
		source, err := store.Source(ctx, s.etcd, name)
		if err != nil {
			return "", err
		}
		return source.MaskedYAML()
	case pb.CfgType_MasterType:
		masters, err := s.masters(ctx, func(other string) bool { return other == name })
		if err != nil {
			return "", err
		}
		if len(masters) == 0 {
			return "", dmerr.BadRequest.New("there is no master %q", name).Fix("List them with `list-member --master`.")
		}
		return s.masterConfig(ctx, masters[0], statusTimeout)
	case pb.CfgType_WorkerType:
		cluster, err := scheduler.Load(ctx, s.etcd)
		if err != nil {
			return "", err
		}
		if cluster.Worker(name) == nil {
			return "", dmerr.BadRequest.New("there is no worker %q", name).Fix("List them with `list-member --worker`.")
		}
		return s.workerConfig(ctx, cluster.Worker(name), statusTimeout)
	default:
		return "", dmerr.Unsupported.New("configurations of type %s are not supported", kind).Fix("Ask for a task, a source, a master or a worker.")
	}
}

// GetMasterCfg returns this master's settings, whether or not it leads.
func (s *server) GetMasterCfg(context.Context, *pb.GetMasterCfgRequest) (*pb.GetMasterCfgResponse, error) {
	text, err := s.cfg.MaskedTOML()
	return &pb.GetMasterCfgResponse{Cfg: text}, err
}

// GetSubTaskCfg returns a task's subtasks in their stored form, without their secrets.
func (s *server) GetSubTaskCfg(ctx context.Context, request *pb.GetSubTaskCfgRequest) (*pb.GetSubTaskCfgResponse, error) {
	subtasks, err := s.subtasksOf(ctx, request.Name)
	texts := make([]string, len(subtasks))
	for i := 0; i < len(subtasks) && err == nil; i++ {
		mask(&subtasks[i].From)
		mask(&subtasks[i].To)
		texts[i], err = subtasks[i].TOML()
	}
	if err != nil {
		return &pb.GetSubTaskCfgResponse{Msg: refusal(err)}, nil
	}
	return &pb.GetSubTaskCfgResponse{Result: true, Cfgs: texts}, nil
}

func mask(db *config.DB) {
	db.Password = config.Mask
	if db.Security != nil {
		*db.Security = db.Security.WithoutContent()
	}
}

func (s *server) subtasksOf(ctx context.Context, task string) ([]*config.Subtask, error) {
	subtasks, err := store.Subtasks(ctx, s.etcd, task)
	if err == nil && (task == "" || len(subtasks) == 0) {
		return nil, scheduler.NoTask(task)
	}
	return subtasks, err
}
