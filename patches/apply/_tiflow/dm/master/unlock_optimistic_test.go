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
	"testing"

	"github.com/pingcap/tiflow/dm/config"
	"github.com/pingcap/tiflow/dm/pb"
	"github.com/pingcap/tiflow/dm/pkg/ha"
	"github.com/pingcap/tiflow/dm/pkg/terror"
	"github.com/stretchr/testify/require"
)

// stageRecorder is a scheduler with one task, whose stages never change.
type stageRecorder struct {
	stages  map[string]pb.Stage
	refuses pb.Stage
	updates []string
}

func (r *stageRecorder) GetSubTaskCfgsByTask(string) map[string]*config.SubTaskConfig {
	cfgs := map[string]*config.SubTaskConfig{}
	for source := range r.stages {
		cfgs[source] = &config.SubTaskConfig{}
	}
	return cfgs
}

func (r *stageRecorder) GetExpectSubTaskStage(task, source string) ha.Stage {
	return ha.NewSubTaskStage(r.stages[source], source, task)
}

func (r *stageRecorder) UpdateExpectSubTaskStage(stage pb.Stage, _ string, sources ...string) error {
	if stage == r.refuses {
		return terror.ErrSchedulerNotStarted.Generate()
	}
	r.updates = append(r.updates, fmt.Sprint(stage, sources))
	return nil
}

func TestPauseAndResume(t *testing.T) {
	stages := map[string]pb.Stage{
		"a": pb.Stage_Running, "b": pb.Stage_Running, "unruled": pb.Stage_Running,
		"paused": pb.Stage_Paused, "stopped": pb.Stage_Stopped, "busy": pb.Stage_InvalidStage,
	}
	for _, tc := range []struct {
		sources []string
		refuses pb.Stage
		updates []string
		err     *terror.Error
	}{
		{sources: []string{"a", "paused", "b"}, updates: []string{"Paused [a b]", "Running [a b]"}},
		{sources: []string{"paused", "stopped", "gone"}},
		{sources: []string{"a", "busy"}, err: terror.ErrSchedulerLatchInUse},
		{sources: []string{"a"}, refuses: pb.Stage_Paused, err: terror.ErrSchedulerNotStarted},
		{sources: []string{"a"}, refuses: pb.Stage_Running, updates: []string{"Paused [a]"}, err: terror.ErrSchedulerNotStarted},
	} {
		recorder := &stageRecorder{stages: stages, refuses: tc.refuses}
		err := pauseAndResume(recorder, "t", tc.sources)
		require.Equal(t, tc.updates, recorder.updates, tc.sources)
		if tc.err == nil {
			require.NoError(t, err)
		} else {
			require.True(t, tc.err.Equal(err), err)
		}
	}
}
