package ingest

import (
	"context"

	"github.com/millrace/millrace/internal/memsize"
)

// feeds hands out the spans of a plan, in the order in which the lanes will open
// them, and as far ahead as there are idle feeds and room for the parts' pages.
type feeds[T, B any] struct {
	*pipeline[T, B]
	waiting []cursor // open spans of a resumed epoch
	unread  int      // the next span after those
	cuts    map[int][]extent

	idle  []*feed[T, B]
	busy  map[int]*feed[T, B] // by span
	pages int64               // the Memory of the busy ones' parts
}

func (p *pipeline[T, B]) startFeeds(ctx context.Context) *feeds[T, B] {
	at := p.plan.start.At
	s := &feeds[T, B]{pipeline: p, waiting: at.Open, unread: at.Next, cuts: map[int][]extent{}, busy: map[int]*feed[T, B]{}}
	if at.Mix != nil {
		for _, e := range at.Mix.Runs {
			s.cuts[e.Span] = append(s.cuts[e.Span], e)
		}
	}
	n := min(p.plan.lanes+p.size.ahead, len(at.Open)+len(p.plan.spans)-at.Next)
	for range n {
		f := &feed[T, B]{
			pipeline: p,
			errands:  make(chan errand, 1),
			runs:     make(chan *run[T], p.size.depth(n, p.plan.lanes)),
			pool:     Pool{bank: p.bank, limit: p.opts.MaxRecord},
			measure:  memsize.Used[T](),
		}
		s.idle = append(s.idle, f)
		p.spawn(ctx, f.serve)
	}
	s.assign()
	return s
}

func (s *feeds[T, B]) memory(span int) int64 { return s.parts[s.plan.spans[span].part].Memory }

func (s *feeds[T, B]) assign() {
	for len(s.idle) > 0 {
		var c cursor
		switch {
		case len(s.waiting) > 0:
			c, s.waiting = s.waiting[0], s.waiting[1:]
		case s.unread == len(s.plan.spans), len(s.busy) >= s.plan.lanes && s.pages+s.memory(s.unread) > s.size.pages:
			return
		default:
			c = cursor{s.unread, s.plan.spans[s.unread].from}
			s.unread++
		}
		f := s.idle[len(s.idle)-1]
		s.idle, s.busy[c.Span] = s.idle[:len(s.idle)-1], f
		s.pages += s.memory(c.Span)
		f.errands <- errand{c, s.cuts[c.Span]}
	}
}

// finished frees the feed of a span whose last run has been taken.
func (s *feeds[T, B]) finished(span int) {
	s.idle = append(s.idle, s.busy[span])
	delete(s.busy, span)
	s.pages -= s.memory(span)
	s.assign()
}

// stop lets each feed end once it has no errand.
func (s *feeds[T, B]) stop() {
	for _, f := range s.idle {
		close(f.errands)
	}
	for _, f := range s.busy {
		close(f.errands)
	}
}
