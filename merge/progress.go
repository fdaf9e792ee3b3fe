package merge

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

// Progress is how far a merge has got.
//
// [Sorted] and [SortedSeqs] count chunks while they take them in, then start
// again and count the values that they yield.
type Progress struct {
	Done      int           // items merged or dropped, those before a checkpoint included
	Total     int           // -1 if unknown
	Dropped   int           // failed items left out
	Bytes     int64         // memory size of what this call has merged; for Concat, bytes written
	Elapsed   time.Duration // in this call
	Rate      float64       // items a second, in this call
	Remaining time.Duration // at that rate; negative if unknown
	Stall     *Stall        // nil unless nothing has moved for Options.StallAfter
}

// String returns a line for a terminal.
func (p Progress) String() string {
	text := fmt.Sprint(p.Done)
	if p.Total >= 0 {
		text += fmt.Sprint(" of ", p.Total)
	}
	text += fmt.Sprintf(" items, %s, %.1f/s", humanize.IBytes(uint64(p.Bytes)), p.Rate)
	if p.Dropped > 0 {
		text += fmt.Sprintf(", %d dropped", p.Dropped)
	}
	switch {
	case p.Stall != nil:
		text += ", " + p.Stall.String()
	case p.Remaining > 0:
		text += fmt.Sprintf(", %v left", p.Remaining.Round(time.Second))
	}
	return text
}

// A Stall names what a merge that stands still is waiting for.
type Stall struct {
	Item  int
	Name  string // from [Input.Describe]
	Bytes int64  // from [Input.Describe]
	// Stage is "input" if the item has not arrived, "map" if the map function has
	// it, "merge" if it is being combined, copied or handled by the caller's
	// loop, and "checkpoint" if one is being written.
	Stage string
	For   time.Duration
}

const (
	stageInput      = "input"
	stageMap        = "map"
	stageMerge      = "merge"
	stageCheckpoint = "checkpoint"
)

func (s *Stall) String() string {
	return fmt.Sprintf("waiting %v for %s (%s)", s.For.Round(time.Second), s.Name, s.Stage)
}

// A meter is what the consumer counts and the watcher reads.
type meter struct {
	watched  bool // if not, the counts that cost time for each item are not kept
	ownBytes bool // the accumulator counts bytes itself, and not by the size of its items

	items, bytes, dropped atomic.Int64
	beats                 atomic.Int64 // work that is not yet in the counts above
	position              atomic.Int64 // the item that the consumer is on
	saving                atomic.Bool

	mu          sync.Mutex
	began       time.Time
	since       time.Time // when items was base
	base, total int
}

// reset starts the count of items, and of their rate, afresh.
func (m *meter) reset(items, total int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.items.Store(int64(items))
	m.base, m.total, m.since = items, total, time.Now()
	if m.began.IsZero() {
		m.began = m.since
	}
}

func (m *meter) advance(items int, bytes int64) {
	m.items.Add(int64(items))
	m.bytes.Add(bytes)
}

func (m *meter) step() {
	if m.watched {
		m.items.Add(1)
	}
}

func (m *meter) at(item int) {
	if m.watched {
		m.position.Store(int64(item))
	}
}

// movement changes whenever the merge does anything.
func (m *meter) movement() int64 { return m.items.Load() + m.bytes.Load() + m.beats.Load() }

func (m *meter) read() Progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := Progress{
		Done: int(m.items.Load()), Total: m.total, Dropped: int(m.dropped.Load()), Bytes: m.bytes.Load(),
		Elapsed: time.Since(m.began), Remaining: -1,
	}
	if seconds := time.Since(m.since).Seconds(); seconds > 0 {
		p.Rate = float64(p.Done-m.base) / seconds
	}
	if left := float64(p.Total-p.Done) / p.Rate * float64(time.Second); p.Done == p.Total {
		p.Remaining = 0
	} else if p.Total >= 0 && left < math.MaxInt64 {
		p.Remaining = time.Duration(left)
	}
	return p
}

// watch reports progress and stalls until the merge ends.
func (r *run) watch() {
	ticker := time.NewTicker(r.opts.ProgressEvery)
	defer ticker.Stop()
	last, movedAt, warnAfter := r.meter.movement(), time.Now(), r.opts.StallAfter
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-ticker.C:
		}
		if now := r.meter.movement(); now != last {
			last, movedAt, warnAfter = now, time.Now(), r.opts.StallAfter
		}
		p, still := r.meter.read(), time.Since(movedAt)
		if still >= r.opts.StallAfter {
			p.Stall = r.stall(still)
		}
		if still >= warnAfter {
			r.opts.Logger.Warn("merge: stalled", "item", p.Stall.Name, "stage", p.Stall.Stage, "for", still)
			warnAfter *= 2
		}
		if r.opts.Progress != nil {
			r.opts.Progress(p)
		}
	}
}

func (r *run) stall(still time.Duration) *Stall {
	s := &Stall{Item: int(r.meter.position.Load()), Stage: stageMerge, For: still}
	if r.meter.saving.Load() {
		s.Stage = stageCheckpoint
	}
	r.mu.Lock()
	if r.awaited != nil {
		s.Item, s.Stage = r.awaited()
	}
	r.mu.Unlock()
	if s.Name = "the end of the input"; s.Item != r.input.Len() {
		s.Name, s.Bytes = r.input.Describe(s.Item)
	}
	return s
}
