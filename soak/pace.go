package soak

import (
	"time"

	"github.com/millrace/millrace/internal/seconds"
)

// A pace decides when samples are due, from how far a run has come.
type pace struct {
	opts       Options
	elapsed    time.Duration
	iterations int
}

const (
	wantedSamples = 400
	costlySamples = 48 // of a probe that is over its budget
	// probeBudget is what a probe may take of each interval: a quarter of a
	// percent of a core, at one sample a second.
	probeBudget = 2500 * time.Microsecond
	// slowProbe is the cost above which a probe holds up an iteration only if it must.
	slowProbe = 100 * time.Millisecond
)

// length guesses how long the whole run will be.
func (p pace) length() time.Duration {
	guess := max(10*time.Second, 2*p.elapsed)
	if p.opts.Iterations > 0 && p.iterations > 0 {
		guess = seconds.ToDuration(p.elapsed.Seconds() * float64(p.opts.Iterations) / float64(p.iterations))
		if p.opts.Duration > 0 {
			return min(guess, p.opts.Duration)
		}
	} else if p.opts.Duration > 0 {
		// A watched process may end long before its time is up.
		return min(max(guess, 8*p.elapsed), p.opts.Duration)
	}
	return guess
}

// interval is the time between samples.
func (p pace) interval() time.Duration {
	if p.opts.Every > 0 {
		return p.opts.Every
	}
	return min(time.Second, max(5*time.Millisecond, p.length()/wantedSamples))
}

// due says whether a probe of the given cost, last asked at last, is to be sampled
// now. A costly probe rests to stay in its budget, but not so long that the run
// would end with too few samples of it.
func (p pace) due(cost time.Duration, last request) bool {
	interval, fewest := p.interval(), 300
	if cost > slowProbe || cost > probeBudget && interval >= time.Second {
		fewest = costlySamples
	}
	if p.opts.Iterations > 0 && p.iterations-last.iteration >= max(1, p.opts.Iterations/fewest) {
		return true
	}
	rest := min(seconds.ToDuration(interval.Seconds()*float64(cost)/float64(probeBudget)), p.length()/time.Duration(fewest))
	return cost <= probeBudget || p.elapsed+interval/2 >= last.time+rest
}

// worthWaiting says whether the subject is to wait for a probe of the given cost. For a slow
// one it does if all such waits are a tenth of the run, or the iterations are outrunning the samples.
func (p pace) worthWaiting(cost time.Duration, samples int) bool {
	behind := p.opts.Iterations > 0 && samples*p.opts.Iterations <= costlySamples*p.iterations
	return cost <= slowProbe || cost <= patience && (behind || 10*costlySamples*cost < p.length())
}

// grownByHalf says whether the run is half as long again as it was at last, in time and in
// iterations. A count of samples cannot tell, for they crowd together as a limit comes near.
func (p pace) grownByHalf(last request) bool {
	return 2*p.elapsed >= 3*last.time && 2*p.iterations >= 3*last.iteration
}
