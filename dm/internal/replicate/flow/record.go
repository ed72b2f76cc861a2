package flow

// recordStop puts a hold or a block into the history once, however often restarts bring the shard to it.
func (t *shardSet) recordStop(s *shard, note Note) {
	if !s.Stopped.Recorded {
		note.Kept, s.Stopped.Recorded = Holds, true
		t.amend(s)
	} else if note.Level != Trouble {
		return
	}
	note.Table = s.name
	t.out.emit(note)
}

func (t *shardSet) recordRelease(s *shard) {
	if s.Stopped.Recorded {
		s.Stopped.Recorded = false
		t.out.emit(Note{Kept: Holds, Message: "a shard is released", Table: s.name, At: s.Stopped.Position})
	}
}

// loss notes something that takes rows from the target, or keeps them from it.
func (t turn) loss(message, detail string) {
	t.f.out.emit(Note{Level: Warning, Kept: Losses, Message: message, Table: t.s.name, At: t.st.at, Detail: detail})
}
