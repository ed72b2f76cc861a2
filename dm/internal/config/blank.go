package config

// NewSource returns a source with every key omitted, for a front end that has values and no file.
func NewSource() *Source { return new(defaults[Source]()) }

// NewSubtask is the same for a task on one source.
func NewSubtask(source string) *Subtask {
	task := defaults[Task]()
	return task.subtask(Instance{SourceID: source})
}

// File returns the task as a task file, secrets included.
func (t *Task) File() (string, error) { return encodeYAML(t) }

// File returns the source as a source file, secrets included.
func (s *Source) File() (string, error) { return encodeYAML(s) }
