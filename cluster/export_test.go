package cluster

import (
	"context"
	"io"
)

// RunCommand runs c as [Exec] does, with its output going to stdout.
func RunCommand(ctx context.Context, c Command, stdout io.Writer) error {
	return c.run(ctx, nil, stdout, io.Discard, func(context.Context) error { return nil })
}

// StoredEntries counts the results in a job's directory, with any that repeat an input.
func StoredEntries(h *Handle) (n int) {
	for _, w := range h.view.index.Workers() {
		n += w.Entries
	}
	return n
}
