package merge

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime"
	"time"
)

// Options adjusts a merge. The zero value is ready to use, and no field
// changes the bits of a whole result.
type Options struct {
	// Workers is the most calls of the map function that run at once, and also
	// the most calls of the combine function. The default is GOMAXPROCS.
	Workers int

	// ChunkSize is the most items that a worker takes to map at one time. By
	// default it adapts, so that a chunk is about a millisecond of work.
	ChunkSize int

	// Budget is the memory that the merge may use, in bytes, with room left in
	// it for the garbage collector. It holds for items of up to a twentieth of
	// it; larger ones pass one at a time. The default is 256 MiB. See [Sizer].
	Budget int64

	// ResultSize is about how many bytes one result of the map function holds. It
	// counts only until the first has been made and measured. The default, for a
	// type whose size can vary, is a 24th of Budget, so that at most four
	// workers begin; set it if items are so slow that all should begin at once.
	ResultSize int64

	// Drop is the most failed items that may be left out. They are listed in
	// a [*PartialError]. By default the first failed item stops the merge.
	Drop int

	// Checkpoint names a file in which [Fold], [Reduce], [MapReduce] and
	// [Concat] save their state, every so often and when they stop early. A
	// merge that finds the file goes on from it, and one that reaches the end of
	// its input removes it. A checkpoint knows its input but not your functions:
	// remove it if you change what they compute.
	Checkpoint string

	// CheckpointEvery is the time between checkpoints. The default is 30 s.
	CheckpointEvery time.Duration

	// SpillDir is where spill files go. The default is [os.TempDir].
	SpillDir string

	// Store holds checkpoints and spill files. The default is the file system.
	Store Store

	// MaxOpen is the most chunks that [SortedSeqs] reads at once. The default is 128.
	MaxOpen int

	// Progress is called every ProgressEvery (default 1 s), whether or not
	// anything has moved, and once more at the end. Calls do not overlap.
	Progress      func(Progress)
	ProgressEvery time.Duration

	// StallAfter is how long a merge stands still before it reports a [Stall],
	// to Progress and to Logger. The default is 10 s.
	StallAfter time.Duration

	// Logger is told of stalls, dropped items, checkpoints and spills.
	Logger *slog.Logger
}

func (o Options) validate() error {
	for _, field := range []struct {
		name  string
		value int64
	}{
		{"Workers", int64(o.Workers)},
		{"ChunkSize", int64(o.ChunkSize)},
		{"Budget", o.Budget},
		{"ResultSize", o.ResultSize},
		{"Drop", int64(o.Drop)},
		{"CheckpointEvery", int64(o.CheckpointEvery)},
		{"MaxOpen", int64(o.MaxOpen)},
		{"ProgressEvery", int64(o.ProgressEvery)},
		{"StallAfter", int64(o.StallAfter)},
	} {
		if field.value < 0 {
			return fmt.Errorf("merge: Options.%s is negative", field.name)
		}
	}
	return nil
}

func (o Options) withDefaults() Options {
	o.Workers = cmp.Or(o.Workers, runtime.GOMAXPROCS(0))
	o.Budget = cmp.Or(o.Budget, 256<<20)
	o.CheckpointEvery = cmp.Or(o.CheckpointEvery, 30*time.Second)
	o.MaxOpen = cmp.Or(o.MaxOpen, 128)
	o.ProgressEvery = cmp.Or(o.ProgressEvery, time.Second)
	o.StallAfter = cmp.Or(o.StallAfter, 10*time.Second)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Store == nil {
		o.Store = disk{}
	}
	return o
}

// eighths returns n eighths of the heap that a merge plans for. The collector
// lets the heap reach twice what is live, so a merge has four to spend: two on
// items on their way, one on partial results, and one on what combining and
// encoding allocate. A third of the budget is set aside first, because what is
// allocated during a collection counts as live, and so is doubled too.
func (o Options) eighths(n int64) int64 { return o.Budget / 12 * n }
