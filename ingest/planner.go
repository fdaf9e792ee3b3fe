package ingest

import (
	"context"
	"slices"
	"time"
)

// A planner turns a listing into the plan of each epoch.
type planner struct {
	opts    Options
	parts   []Part
	size    sizing
	dataset func() string // the fingerprint, which a million parts make worth putting off

	scan     func(ctx context.Context, counts []int64) (map[int]tally, error)
	counting chan struct{} // held while counts is used
	counts   []int64       // from the listing, the index and scans; nil if the listing is enough
}

// A plan is all that the batches of one rank's epoch depend on, beside the data.
type plan struct {
	start   saved
	spans   []span
	counts  []int64 // by part, if they were needed and the listing lacks any
	batches int64   // or Unknown
	lanes   int
	quota   int64
	order   random // for the window
	keys    random
}

// records returns the number of records that the plan takes a part to have.
func (p *plan) records(number int, part Part) int64 {
	if p.counts != nil {
		return p.counts[number]
	}
	return part.Records
}

// fresh returns the state at the start of an epoch, without its fingerprint.
func (p *planner) fresh(epoch int) saved {
	o := p.opts
	return saved{Seed: o.Seed, Shuffle: o.Shuffle, Window: o.Window, Epoch: epoch, Rank: o.Rank, Ranks: o.Ranks, BatchSize: o.BatchSize}
}

// needsCounts reports whether records have to be shared out to plan from start.
// A single rank reads to the end of each part, and ignores even an index, so that
// having one changes no batch.
func needsCounts(start saved) bool { return start.Ranks > 1 || len(start.Past) > 0 }

// plan is a pure function of the listing, the options and its arguments. counts
// must be complete if needsCounts says so.
func (p *planner) plan(start saved, counts []int64) (*plan, error) {
	epoch := random(start.Seed).fork(int64(start.Epoch))
	order := func(rank int) random { return epoch.fork(forStages).fork(int64(rank)) }

	firstCounts := counts
	if len(start.Past) > 0 && len(start.Past[0]) == 1 {
		firstCounts = nil
	}
	spans := wholeParts(p.parts, firstCounts, start.Shuffle, epoch)
	for _, stopped := range start.Past {
		var left []span
		for rank, own := range share(spans, len(stopped)) {
			if err := stopped[rank].check(own, p.size.mixed); err != nil {
				return nil, err
			}
			left = append(left, remainder(own, stopped[rank], counts, order(rank))...)
		}
		spans = left
	}

	own := share(spans, start.Ranks)[start.Rank]
	if err := start.At.check(own, p.size.mixed); err != nil {
		return nil, err
	}
	plan := &plan{
		start:   start,
		spans:   own,
		counts:  counts,
		batches: batchCount(total(spans), p.opts),
		lanes:   evenLanes(p.size.lanes, len(own)),
		quota:   p.size.quota,
		order:   order(start.Rank),
		keys:    epoch.fork(forKeys),
	}
	if m := start.At.Mix; m != nil {
		plan.lanes, plan.quota = m.Lanes, m.Quota
	}
	return plan, nil
}

// count returns the number of records in each part, or nil if the listing says.
// It scans the parts that need it, once, and tells m of that.
func (p *planner) count(ctx context.Context, m *meter) ([]int64, error) {
	select {
	case p.counting <- struct{}{}:
		defer func() { <-p.counting }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if !slices.Contains(p.counts, Unknown) {
		return p.counts, nil
	}
	p.opts.Logger.InfoContext(ctx, "counting records; an index would spare this")
	start := time.Now()
	tallies, err := p.scan(ctx, p.counts)
	for part, t := range tallies {
		p.counts[part] = t.records
	}
	m.scanned(len(tallies), time.Since(start))
	return p.counts, err
}

// describe returns the size of the dataset, as far as it is known without a scan.
func (p *planner) describe() Dataset {
	d := Dataset{Parts: len(p.parts), Ranks: p.opts.Ranks}
	add := func(sum *int64, n int64) {
		if n < 0 || *sum == Unknown {
			*sum = Unknown
		} else {
			*sum += n
		}
	}
	for i, part := range p.parts {
		if p.counts != nil {
			part.Records = p.counts[i]
		}
		add(&d.Records, part.Records)
		add(&d.Bytes, part.Bytes)
	}
	return d
}
