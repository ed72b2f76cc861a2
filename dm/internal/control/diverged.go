package control

import (
	"context"
	"errors"
	"slices"

	"github.com/shardmerge/dm/dm/pb"
)

// endingDivergence returns report, extended to end the divergence of each table that the last report
// finds equal. Only one that began before the comparison did is ended.
func (s *Service) endingDivergence(ctx context.Context, task string, sources []string, report func(*pb.VerifyTaskResponse) error) func(*pb.VerifyTaskResponse) error {
	diverged := slices.Concat(each(sources, func(source string) []*pb.DivergedTable {
		// The comparison itself reports a source that does not answer.
		status, _ := s.subtaskStatus(ctx, source, task)
		return status.GetSync().GetDivergedTables()
	})...)
	return func(reply *pb.VerifyTaskResponse) error {
		equal := map[string][]*pb.DivergedTable{}
		for _, table := range diverged {
			if reply.Done && slices.ContainsFunc(reply.Tables, func(v *pb.TableVerdict) bool { return v.Equal && v.Target == table.Target }) {
				equal[table.Source] = append(equal[table.Source], table)
			}
		}
		for source, tables := range equal {
			results, err := s.askWorkers(ctx, Selection{task, []string{source}},
				func(ctx context.Context, client pb.WorkerClient, _ string) (*pb.CommonWorkerResponse, error) {
					return client.EndDivergence(ctx, &pb.EndDivergenceRequest{Task: task, Tables: tables})
				})
			for _, result := range results {
				err = errors.Join(err, result.Err)
			}
			if err != nil {
				return err
			}
		}
		return report(reply)
	}
}
