package control

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
)

var wantedStageDesc = prometheus.NewDesc("dm_master_subtask_wanted_stage",
	"The stage that the operator wants a subtask in.", []string{"task", "source"}, nil)

// wantedStages exports what should be running, so that an alert can outlast a worker that exports nothing.
type wantedStages struct{ *Service }

func (wantedStages) Describe(descs chan<- *prometheus.Desc) { descs <- wantedStageDesc }

func (s wantedStages) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	cluster, err := s.scheduler.Load(ctx)
	if err != nil {
		return // Without etcd this master is about to stop leading, which has an alert of its own.
	}
	for task, stages := range cluster.Tasks {
		for source, stage := range stages {
			metrics <- prometheus.MustNewConstMetric(wantedStageDesc, prometheus.GaugeValue, float64(stage), task, source)
		}
	}
}
