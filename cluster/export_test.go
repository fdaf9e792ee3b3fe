package cluster

// StoredEntries counts the results in a job's directory, with any that repeat an input.
func StoredEntries(h *Handle) (n int) {
	for _, w := range h.view.index.Workers() {
		n += w.Entries
	}
	return n
}
