package profiletest

import (
	"context"
	"testing"

	"github.com/millrace/millrace/profile"
)

// TestRecorder checks that r keeps the promises of a [profile.Recorder], and
// returns two captures that it took, for checks of their content. During each,
// work is called with its index.
//
// The context of the second ends as soon as recording has begun, which must not
// disturb it.
func TestRecorder(t *testing.T, r profile.Recorder, work func(capture int)) [2]*profile.Capture {
	t.Helper()
	var captures [2]*profile.Capture
	dir := NewDir()
	for i := range captures {
		ctx, cancel := context.WithCancel(t.Context())
		c, err := profile.Record(ctx, dir, "suite", func(context.Context) error {
			if i == 1 {
				cancel()
			}
			work(i)
			return nil
		}, r)
		cancel()
		// Record has checked that the file is not empty, and that a pprof file parses.
		if err != nil {
			t.Fatalf("capture %d of %s: %v", i, r.Kind(), err)
		}
		captures[i] = c
	}
	return captures
}
