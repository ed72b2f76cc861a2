package harness

import (
	"cmp"
	"maps"

	"gopkg.in/yaml.v3"
)

// Source describes a source file.
type Source struct {
	ID       string
	DB       *DB
	GTID     bool
	Settings map[string]any // further top-level keys
}

// YAML returns the file's text.
func (s *Source) YAML() string {
	return document(map[string]any{"source-id": s.ID, "enable-gtid": s.GTID, "from": s.DB.Access}, s.Settings)
}

// Route is a route rule. Without tables it routes a database.
type Route struct {
	Database       string `yaml:"schema-pattern"`
	Table          string `yaml:"table-pattern,omitempty"`
	TargetDatabase string `yaml:"target-schema"`
	TargetTable    string `yaml:"target-table,omitempty"`
}

// Task describes a task file. It flushes its checkpoint every second.
type Task struct {
	Name      string
	Mode      string // incremental unless set
	ShardMode string
	Sources   []*Source
	Target    *DB
	Databases []string // the patterns of do-dbs
	Routes    []Route
	// From holds, by source ID, where an incremental task starts. StartTask fills in the gaps with
	// the present, so that a task which is started again has a stale meta, as real ones do.
	From map[string]Position

	// Further keys: at the top, in each of mysql-instances, and in the syncer's settings.
	Settings, Instance, Syncer map[string]any
}

// YAML returns the file's text.
func (t *Task) YAML() string {
	routes, routeNames := map[string]Route{}, []string{}
	for _, route := range t.Routes {
		name := route.Database + "." + route.Table
		routes[name], routeNames = route, append(routeNames, name)
	}
	var instances []map[string]any
	for _, source := range t.Sources {
		instance := map[string]any{"source-id": source.ID, "route-rules": routeNames, "block-allow-list": "wanted", "syncer-config-name": "sync"}
		if from, given := t.From[source.ID]; given {
			instance["meta"] = from
		}
		maps.Copy(instance, t.Instance)
		instances = append(instances, instance)
	}
	syncer := map[string]any{"checkpoint-flush-interval": 1}
	maps.Copy(syncer, t.Syncer)
	return document(map[string]any{
		"name": t.Name, "task-mode": t.mode(), "shard-mode": t.ShardMode,
		"target-database": t.Target.Access, "mysql-instances": instances, "routes": routes,
		"block-allow-list": map[string]any{"wanted": map[string]any{"do-dbs": t.Databases}},
		"syncers":          map[string]any{"sync": syncer},
	}, t.Settings)
}

func (t *Task) mode() string { return cmp.Or(t.Mode, "incremental") }

func document(keys, further map[string]any) string {
	maps.Copy(keys, further)
	text, err := yaml.Marshal(keys)
	if err != nil {
		panic(err) // Only a value with no YAML form, such as a function, gets here.
	}
	return string(text)
}

// AddSource creates a source; flags go to operate-source.
func (c *Cluster) AddSource(source *Source, flags ...string) {
	c.t.Helper()
	file := c.WriteFile("source-"+source.ID+".yaml", source.YAML())
	c.Ctl(append([]string{"operate-source", "create", file}, flags...)...)
}

// StartTask starts a task whose sources exist; flags go to start-task.
func (c *Cluster) StartTask(task *Task, flags ...string) {
	c.t.Helper()
	if task.From == nil {
		task.From = map[string]Position{}
	}
	for _, source := range task.Sources {
		if _, given := task.From[source.ID]; !given && task.mode() == "incremental" {
			task.From[source.ID] = source.DB.Position()
		}
	}
	file := c.WriteFile("task-"+task.Name+".yaml", task.YAML())
	c.Ctl(append([]string{"start-task", file}, flags...)...)
}
