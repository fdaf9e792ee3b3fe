package ingest

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// started reports whether anything of the epoch has been received.
func (s saved) started() bool { return s.At.Batches > 0 || len(s.Past) > 0 }

// resume returns where a loader starts. fresh describes the loader.
func resume(fresh saved, states []State) (saved, error) {
	byRank := make(map[int]saved, len(states))
	old := states[0].saved
	for _, state := range states {
		s := state.saved
		if err := compatible(fresh, s); err != nil {
			return saved{}, err
		}
		if s.Ranks != old.Ranks || s.BatchSize != old.BatchSize {
			return saved{}, errors.New("ingest: cannot resume: the states are from different runs")
		}
		if _, twice := byRank[s.Rank]; twice {
			return saved{}, fmt.Errorf("ingest: cannot resume: there are two states of rank %d", s.Rank)
		}
		byRank[s.Rank] = s
		if s.Epoch < old.Epoch {
			old = s
		}
	}

	if old.Ranks == fresh.Ranks && old.BatchSize == fresh.BatchSize {
		own, ok := byRank[fresh.Rank]
		if !ok {
			return saved{}, fmt.Errorf("ingest: cannot resume: the state of rank %d is missing", fresh.Rank)
		}
		return own, nil
	}

	var stopped []position
	started := false
	for rank := range old.Ranks {
		switch s, ok := byRank[rank]; {
		case !ok:
			return saved{}, fmt.Errorf("ingest: cannot resume with other ranks or another batch size: the state of rank %d of %d is missing", rank, old.Ranks)
		case s.Epoch == old.Epoch+1 && !s.started():
			stopped, started = append(stopped, position{Done: true}), true
		case s.Epoch != old.Epoch:
			return saved{}, fmt.Errorf("ingest: cannot resume with other ranks or another batch size: rank %d is in epoch %d and rank %d in epoch %d", old.Rank, old.Epoch, rank, s.Epoch)
		case !reflect.DeepEqual(s.Past, old.Past):
			return saved{}, errors.New("ingest: cannot resume: the states are from different runs")
		default:
			stopped, started = append(stopped, s.At), started || s.started()
		}
	}
	fresh.Epoch = old.Epoch
	if started {
		fresh.Past = append(slices.Clip(old.Past), stopped)
	}
	return fresh, nil
}

// compatible checks that s is a place in the order that fresh describes.
func compatible(fresh, s saved) error {
	differs := func(option string, now, then any) error {
		return fmt.Errorf("ingest: cannot resume: Options.%s is %v, but the state was saved with %v", option, now, then)
	}
	switch {
	case s.Ranks < 1:
		return errors.New("ingest: cannot resume from an empty State")
	case s.Dataset != fresh.Dataset:
		return fmt.Errorf("ingest: cannot resume: %w since the state was saved", ErrChanged)
	case s.Seed != fresh.Seed:
		return differs("Seed", fresh.Seed, s.Seed)
	case s.Shuffle != fresh.Shuffle:
		return differs("Shuffle", fresh.Shuffle, s.Shuffle)
	case s.Window != fresh.Window:
		return differs("Window", fresh.Window, s.Window)
	}
	return nil
}

// errMisplaced means that a state does not fit the plan that it should be a place in.
var errMisplaced = fmt.Errorf("ingest: cannot resume: the state points outside the data, so %w", ErrChanged)

// check makes sure that p is a place in spans, so that nothing else need.
func (p position) check(spans []span, mixed bool) error {
	inside := func(number int, index int64) bool {
		return number >= 0 && number < len(spans) && index >= spans[number].from &&
			(spans[number].to == Unknown || index <= spans[number].to)
	}
	if p.Batches < 0 || p.Next < 0 || p.Next > len(spans) {
		return errMisplaced
	}
	for _, c := range p.Open {
		if c.Span >= p.Next || !inside(c.Span, c.Index) {
			return errMisplaced
		}
	}
	m := p.Mix
	if m == nil {
		if len(p.Open) > 1 {
			return errMisplaced
		}
		return nil
	}
	const huge = 1 << 48 // no sum of a window's weights overflows
	if !mixed || m.Lanes < max(len(p.Open), 1) || m.Lanes > maxLanes || len(m.Runs) > ring || m.Drawn < 0 ||
		m.Quota < 1 || m.Quota > huge || m.Clock < 0 || m.Clock > huge<<12 {
		return errMisplaced
	}
	lanes := lanes{spans: spans, most: m.Lanes, open: slices.Clone(p.Open), next: p.Next}
	w := window{quota: m.Quota, clock: m.Clock}
	first := w.stage()
	for _, e := range m.Runs {
		c, ok := lanes.take()
		if !ok || c != (cursor{e.Span, e.From}) || !inside(e.Span, e.To) || e.To < e.From || e.To-e.From > maxRun ||
			e.Weight > huge || w.stage() > m.Stage {
			return errMisplaced
		}
		lanes.advance(e)
		w.clock += max(e.Weight, m.Quota)
	}
	if m.Stage < first || m.Stage-first >= stages {
		return errMisplaced
	}
	return nil
}

// remainder returns what is left of a rank's spans at p, with every end known.
// order is that rank's randomness.
func remainder(spans []span, p position, counts []int64, order random) []span {
	if p.Done {
		return nil
	}
	received := p.Mix.received(spans, order)
	var left []span
	for _, c := range p.pending(spans) {
		s := spans[c.Span]
		s.from = c.Index
		if s.to == Unknown {
			s.to = counts[s.part]
		}
		if done := received[c.Span]; done != nil {
			s.done = done
		}
		for s.from < s.to && s.done.has(s.from) {
			s.from++
		}
		if s.from < s.to {
			left = append(left, s)
		}
	}
	return left
}

// pending returns a cursor for each span that is not finished at p.
func (p position) pending(spans []span) []cursor {
	cursors := slices.Clone(p.Open)
	for number := p.Next; number < len(spans); number++ {
		cursors = append(cursors, cursor{number, spans[number].from})
	}
	return cursors
}

// received works out, for each span in the window, which of its records had left.
func (m *mix) received(spans []span, order random) map[int]*mask {
	if m == nil {
		return nil
	}
	masks := map[int]*mask{}
	w := window{random: order, quota: m.Quota, clock: m.Clock}
	for stage := w.stage(); stage <= m.Stage; stage++ {
		for w.runs < len(m.Runs) && w.stage() <= stage {
			e := m.Runs[w.runs]
			if masks[e.Span] == nil {
				masks[e.Span] = spans[e.Span].done.from(e.From)
			}
			w.admit(e, spans[e.Span])
		}
		due := w.draw(stage)
		for _, t := range due[:m.drawn(stage, len(due))] {
			e := m.Runs[t.run()]
			masks[e.Span].add(e.From + int64(t.at()))
		}
	}
	return masks
}

// drawn returns how many of the n records of a stage had been received.
func (m *mix) drawn(stage int64, n int) int {
	switch {
	case m == nil || stage > m.Stage:
		return 0
	case stage == m.Stage:
		return min(m.Drawn, n)
	default:
		return n
	}
}
