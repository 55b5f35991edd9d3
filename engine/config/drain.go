package config

// Drains reports whether the job removes the messages of any queue.
func (b Backup) Drains() bool { return len(b.Drain) > 0 }

func (b Backup) checkDrain(f *findings) {
	checkNames(f, "drain", b.Drain)
	if b.Drains() && !b.StopAtCurrentDepth {
		f.add("drain", "is set, but stop_at_current_depth is false, and a continuous backup would empty the queues again in every cycle. "+
			"Drain them in a job of their own")
	}
}

func (j Job) checkDrainStorage(f *findings) {
	if j.Backup.Drains() && j.Storage.Backend == BackendMemory {
		f.add("backup.drain", "is set, but the memory backend keeps nothing, so the drained messages would be lost. Use another storage backend")
	}
}
