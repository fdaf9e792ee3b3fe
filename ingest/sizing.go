package ingest

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize"
)

const (
	defaultHeadroom = 64 << 20  // the default budget beyond the window and the batches
	runBytes        = 256 << 10 // in a run, when there is no window to set that
	jobBytes        = 512 << 10 // of small batches or of records, in one job or task
	smallJobsBytes  = 8 << 20   // in all the jobs in flight, when batches are small
	maxLanes        = 32
	maxDepth        = 128 // runs that wait in one feed
)

// sizing is how a loader spends its budget. Only mixed, lanes and quota affect
// the order of records, and those depend on the listing and Options.Window alone.
type sizing struct {
	mixed bool  // records pass through a window
	lanes int   // most parts that are drawn from in turn
	quota int64 // bytes in a run

	ahead      int   // most parts that are read before their turn
	pages      int64 // bytes for the Memory of all open parts
	allowance  int64 // bytes for what is read before its turn
	memory     int64 // bytes for all records, in the window or not
	jobs       int   // in flight
	jobBatches int   // most batches in a job
}

// size divides the budget for a listing and a batch of batchBytes.
func size(parts []Part, batchBytes int64, o Options) (sizing, error) {
	s := sizing{lanes: 1}
	var meanBytes, meanPages, partPages, record int64
	for _, p := range parts {
		s.mixed = s.mixed || o.Shuffle && (p.Records == Unknown || p.Records > 1)
		meanBytes += max(p.Bytes, 0) / int64(len(parts))
		meanPages += p.Memory / int64(len(parts))
		partPages, record = max(partPages, p.Memory), max(record, meanRecord(p))
	}

	var window, pages int64
	if s.mixed {
		// The pages of the open parts may take a quarter as much as the window.
		s.lanes = int(clamp(o.Window/4/mostHeld(parts), maxLanes))
		pages = min(int64(s.lanes)*partPages, o.Window/4)
		s.quota = max(o.Window/windowRuns, 1)
		window = o.Window + o.Window/8 // buffers are rounded up by as much
		if least := window + pages + o.Window/8; o.Budget != 0 && o.Budget < least {
			return s, fmt.Errorf("ingest: a budget of %s is too small to shuffle across a window of %s: raise Options.Budget to %d (%s) or lower Options.Window",
				bytesText(o.Budget), bytesText(o.Window), least, bytesText(least))
		}
	}

	batchBytes = max(batchBytes, 1)
	batches := s.sizeJobs(batchBytes, window+pages, o)
	budget := o.Budget
	if budget == 0 {
		budget = batches + defaultHeadroom
		if s.mixed {
			budget += o.Window + pages
		}
	}
	s.memory = max(budget-batches-pages, window, 1)
	s.allowance = s.memory - window

	// In listing order a part is worth reading early only if much of it can be
	// held. Under a window it is enough to have it open.
	cost := meanBytes
	if s.mixed {
		cost = min(cost, 8*s.quota)
	}
	var ahead int64
	if record <= s.allowance {
		ahead = clamp(s.allowance/max(cost, record, 1), int64(o.Readers))
	}
	// Their pages may take as much again by default, and half of it under a budget.
	pagesAhead := min(ahead*partPages, s.allowance)
	if o.Budget != 0 {
		pagesAhead = min(pagesAhead, s.allowance/2)
		s.allowance -= pagesAhead
		s.memory -= pagesAhead
	}
	s.pages = int64(s.lanes)*partPages + pagesAhead
	if meanPages > 0 {
		ahead = min(ahead, s.pages/meanPages-int64(s.lanes))
	}
	if s.ahead = int(ahead); !s.mixed {
		s.quota = clamp(s.allowance/64, runBytes)
	}
	return s, nil
}

// mostHeld estimates the bytes that the hungriest Read holds at a time.
func mostHeld(parts []Part) int64 {
	hold := int64(1)
	for _, p := range parts {
		hold = max(hold, p.Memory, meanRecord(p))
	}
	return hold
}

// meanRecord returns the stored bytes of a record of p, or zero if that is unknown.
func meanRecord(p Part) int64 {
	if p.Records <= 0 {
		return 0
	}
	return max(p.Bytes, 0) / p.Records
}

// sizeJobs decides how many batches are in flight, and returns their bytes.
func (s *sizing) sizeJobs(batchBytes, window int64, o Options) int64 {
	// Workers share a large batch slot by slot. Small ones are filled whole,
	// many at a time, so there must be jobs for every worker.
	workers, batchSize := int64(o.Workers), int64(o.BatchSize)
	each := clamp(min(jobBytes/batchBytes, maxRun/batchSize), maxRun)
	jobs := max(2+2*workers/batchSize, min(2+2*workers, smallJobsBytes/(each*batchBytes)))

	most := cmp.Or(int64(o.Prefetch), jobs*each)
	if o.Budget != 0 {
		most = clamp((o.Budget-window)/2/batchBytes, most)
	}
	each = clamp(most/jobs, each)
	s.jobs, s.jobBatches = int(most/each), int(each)
	return most * batchBytes
}

// depth returns how many runs may wait in each feed, beside the one in its hands.
func (s sizing) depth(feeds, lanes int) int {
	runs := s.allowance / int64(feeds) / s.quota
	if s.mixed { // a window has no use for more than its next stage
		runs = min(runs, int64((stageRuns+lanes-1)/lanes))
	}
	return int(clamp(runs-1, maxDepth))
}

// clamp keeps n between 1 and most.
func clamp(n, most int64) int64 { return min(max(n, 1), most) }

func bytesText(n int64) string { return humanize.IBytes(uint64(n)) }
