package journal

import (
	"github.com/millrace/millrace/internal/shareddir"
)

// Index says where each input's result is, from the chains of all workers. The first sound entry of an input stands.
// It takes 32 bytes an input, and is not safe for concurrent use.
type Index struct {
	// Done and Failed count the inputs that have a value, and an error in its place.
	Done, Failed int
	// Losses counts the calls of [Index.Forget].
	Losses int

	dir       *shareddir.Dir
	chunkSize int
	places    []place  // by input
	finished  []int32  // by chunk, how many of its inputs have an entry
	order     []int    // the inputs, as their first entries were seen
	segments  []string // their names
	workers   []*Worker
}

type place struct {
	offset  int64
	size    int32 // 0 if there is no entry
	segment int32
	failed  bool
	ordered bool
}

// Worker is what an [Index] has seen of one rank.
type Worker struct {
	*Chain
	Entries int
	Charges map[string]int // by cause
}

// NewIndex returns the index of a job, with nothing read.
func NewIndex(dir *shareddir.Dir, inputs, chunkSize int) *Index {
	return &Index{dir: dir, chunkSize: chunkSize, places: make([]place, inputs), finished: make([]int32, (inputs+chunkSize-1)/chunkSize)}
}

// Workers returns the workers that were polled, by rank.
func (x *Index) Workers() []*Worker { return x.workers }

// Poll takes in what the first ranks workers have committed since the last call.
func (x *Index) Poll(ranks int) error {
	for _, w := range x.workers {
		if err := w.Poll(func(s *Segment) { x.add(w, s) }); err != nil {
			return err
		}
	}
	for rank := len(x.workers); rank < ranks; rank++ {
		x.workers = append(x.workers, &Worker{Chain: NewChain(x.dir, rank), Charges: map[string]int{}})
		if err := x.Scan(rank); err != nil {
			return err
		}
	}
	return nil
}

// Scan takes in all that one worker has committed, even beyond a segment that has gone missing.
func (x *Index) Scan(rank int) error {
	w := x.workers[rank]
	return w.Scan(func(s *Segment) { x.add(w, s) })
}

func (x *Index) add(w *Worker, s *Segment) {
	for _, c := range s.Charges {
		w.Charges[c.Cause]++
	}
	w.Entries += len(s.Entries)
	x.segments = append(x.segments, s.Name)
	offset := s.Values
	for _, e := range s.Entries {
		sound := e.Input >= 0 && e.Input < len(x.places) && e.Size >= SumSize && e.Size <= MaxValue+SumSize
		if sound && !s.Void[e.Input] && !x.Has(e.Input) {
			if !x.places[e.Input].ordered {
				x.order = append(x.order, e.Input)
			}
			x.places[e.Input] = place{offset, int32(e.Size), int32(len(x.segments) - 1), e.Failed, true}
			x.count(e.Input, 1)
		}
		offset += int64(e.Size)
	}
}

func (x *Index) count(input, change int) {
	x.finished[input/x.chunkSize] += int32(change)
	if x.places[input].failed {
		x.Failed += change
	} else {
		x.Done += change
	}
}

// Has reports whether an input has an entry.
func (x *Index) Has(input int) bool {
	return input >= 0 && input < len(x.places) && x.places[input].size > 0
}

// HasChunk reports whether all inputs of a chunk have an entry.
func (x *Index) HasChunk(chunk int) bool {
	return int(x.finished[chunk]) == min(x.chunkSize, len(x.places)-chunk*x.chunkSize)
}

// Begun reports whether any input of a chunk has an entry.
func (x *Index) Begun(chunk int) bool { return x.finished[chunk] > 0 }

// Complete reports whether all inputs have an entry.
func (x *Index) Complete() bool { return x.Done+x.Failed == len(x.places) }

// Nth returns the input that was the nth to finish, from 0, or [NoInput] if fewer have. An input keeps its turn if it
// is run again.
func (x *Index) Nth(n int) int {
	if n >= len(x.order) {
		return NoInput
	}
	return x.order[n]
}

// Locate returns where the entry of an input is. The input must have one.
func (x *Index) Locate(input int) Location {
	p := x.places[input]
	return Location{Entry: Entry{Input: input, Size: int(p.size), Failed: p.failed}, Segment: x.segments[p.segment], Offset: p.offset}
}

// Forget voids damaged entries, so that their inputs are run again.
func (x *Index) Forget(damaged []Location) error {
	bySegment := map[string][]int{}
	for _, l := range damaged {
		if x.Has(l.Input) && x.Locate(l.Input) == l {
			bySegment[l.Segment] = append(bySegment[l.Segment], l.Input)
		}
	}
	for segment, inputs := range bySegment {
		if err := void(x.dir, segment, inputs); err != nil {
			return err
		}
		for _, input := range inputs {
			x.count(input, -1)
			x.places[input] = place{ordered: true}
		}
	}
	x.Losses++
	// A second entry that was passed over may now be the one that stands.
	ranks := len(x.workers)
	x.workers = nil
	return x.Poll(ranks)
}
