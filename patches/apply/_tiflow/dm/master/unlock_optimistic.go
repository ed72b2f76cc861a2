// Copyright 2026 PingCAP, Inc.
//
// Licensed under the Apache License, Version 2.0 (the "License");
// you may not use this file except in compliance with the License.
// You may obtain a copy of the License at
//
//     http://www.apache.org/licenses/LICENSE-2.0
//
// Unless required by applicable law or agreed to in writing, software
// distributed under the License is distributed on an "AS IS" BASIS,
// See the License for the specific language governing permissions and
// limitations under the License.

package master

import (
	"fmt"

	"github.com/pingcap/tiflow/dm/config"
	"github.com/pingcap/tiflow/dm/pb"
	"github.com/pingcap/tiflow/dm/pkg/ha"
	"github.com/pingcap/tiflow/dm/pkg/terror"
)

// forceRemoveOptimisticLock serves `shard-ddl-lock unlock --force-remove`.
func (s *Server) forceRemoveOptimisticLock(task string, req *pb.UnlockDDLLockRequest) *pb.UnlockDDLLockResponse {
	err := s.optimist.ForceRemoveLock(req)
	if err == nil {
		err = s.wakeRuledSubtasks(task, req.ID)
	}
	if err != nil {
		return &pb.UnlockDDLLockResponse{Msg: err.Error()}
	}
	return &pb.UnlockDDLLockResponse{Result: true}
}

// wakeRuledSubtasks has the subtasks that parked a ruled shard replay from their
// checkpoints. The redirect alone is not enough: a worker acts on it only after its
// next binlog event, only for the first table that it parked, and not while it waits
// on a detected conflict.
func (s *Server) wakeRuledSubtasks(task, lockID string) error {
	sources, err := s.optimist.SourcesToWake(task, lockID)
	if err == nil {
		err = pauseAndResume(s.scheduler, task, sources)
	}
	return terror.Annotate(err, fmt.Sprintf(
		"the ruling is stored, but the worker was not woken; run `pause-task %[1]s` and `resume-task %[1]s`", task))
}

// subtaskStager is the part of the scheduler that pauseAndResume needs.
type subtaskStager interface {
	GetSubTaskCfgsByTask(task string) map[string]*config.SubTaskConfig
	GetExpectSubTaskStage(task, source string) ha.Stage
	UpdateExpectSubTaskStage(stage pb.Stage, task string, sources ...string) error
}

// pauseAndResume restarts those of the subtasks that are meant to be running.
func pauseAndResume(stager subtaskStager, task string, sources []string) error {
	running := make([]string, 0, len(sources))
	for _, source := range sources {
		switch stager.GetExpectSubTaskStage(task, source).Expect {
		case pb.Stage_Running:
			running = append(running, source)
		case pb.Stage_InvalidStage: // the subtask is gone, or the scheduler is busy with the task
			if stager.GetSubTaskCfgsByTask(task)[source] != nil {
				return terror.ErrSchedulerLatchInUse.Generate("GetExpectSubTaskStage", task)
			}
		}
	}
	if len(running) == 0 {
		return nil
	}
	if err := stager.UpdateExpectSubTaskStage(pb.Stage_Paused, task, running...); err != nil {
		return err
	}
	// A worker takes the stages in order, and finishes the pause before it reads the resume.
	return stager.UpdateExpectSubTaskStage(pb.Stage_Running, task, running...)
}
