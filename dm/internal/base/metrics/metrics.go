// Package metrics gathers the Prometheus metrics of parts that come and go within one process.
package metrics

import (
	"errors"
	"net/http"
	"net/http/pprof"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

// Set holds the open scopes of a program. Its zero value is ready to use.
type Set struct {
	mu     sync.Mutex
	scopes []*Scope
}

// Scope is the prometheus.Registerer of one part, such as a subtask or a term of leadership.
// Scopes do not share names, so each part can register the same metrics.
type Scope struct {
	set      *Set
	registry *prometheus.Registry
	labels   prometheus.Labels
}

// Open returns a scope whose series all carry labels, unless they have them already.
func (s *Set) Open(labels prometheus.Labels) *Scope {
	scope := &Scope{set: s, registry: prometheus.NewRegistry(), labels: labels}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scopes = append(s.scopes, scope)
	return scope
}

// Pages serves the open scopes, with the metrics of the process and its libraries, and Go's profiles.
func (s *Set) Pages() *http.ServeMux {
	pages := http.NewServeMux()
	pages.Handle("/metrics", promhttp.HandlerFor(prometheus.GathererFunc(s.gather), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	pages.HandleFunc("/debug/pprof/", pprof.Index)
	pages.HandleFunc("/debug/pprof/profile", pprof.Profile)
	return pages
}

func (s *Set) gather() ([]*dto.MetricFamily, error) {
	all := prometheus.Gatherers{prometheus.DefaultGatherer}
	s.mu.Lock()
	for _, scope := range s.scopes {
		all = append(all, prometheus.GathererFunc(scope.gather))
	}
	s.mu.Unlock()
	return all.Gather()
}

// Close withdraws the scope's series.
func (s *Scope) Close() {
	s.set.mu.Lock()
	defer s.set.mu.Unlock()
	s.set.scopes = slices.DeleteFunc(s.set.scopes, func(other *Scope) bool { return other == s })
}

// Register adds a collector, in place of an earlier one of the same metrics.
func (s *Scope) Register(collector prometheus.Collector) error {
	err := s.registry.Register(collector)
	if taken := (prometheus.AlreadyRegisteredError{}); errors.As(err, &taken) {
		s.registry.Unregister(taken.ExistingCollector)
		return s.registry.Register(collector)
	}
	return err
}

// MustRegister is Register that panics on an invalid collector.
func (s *Scope) MustRegister(collectors ...prometheus.Collector) {
	for _, collector := range collectors {
		if err := s.Register(collector); err != nil {
			panic(err)
		}
	}
}

// Unregister removes a collector.
func (s *Scope) Unregister(collector prometheus.Collector) bool {
	return s.registry.Unregister(collector)
}

func (s *Scope) gather() ([]*dto.MetricFamily, error) {
	families, err := s.registry.Gather()
	for _, family := range families {
		for _, series := range family.Metric {
			for name, value := range s.labels {
				if !slices.ContainsFunc(series.Label, func(l *dto.LabelPair) bool { return l.GetName() == name }) {
					// The slice is the collector's own, so it must not be appended to in place.
					series.Label = append(slices.Clip(series.Label), &dto.LabelPair{Name: &name, Value: &value})
				}
			}
		}
	}
	return families, err
}
