package trend_test

import "math"

// heldOut holds families that the rule was not made on. One that prompts a change
// to the rule moves to tuned, and a new one takes its place.
var heldOut = map[string]family{
	"fine-ttl-cache": func(r dice) shape { // entries come at an uneven rate, and expire
		ttl, w, height := r.in(0.05, 0.35), 2*math.Pi*r.in(4, 12), r.in(0.3, 2)
		arrived := func(t float64) float64 { return max(0, t) + 0.5*math.Sin(w*max(0, t))/w }
		return func(t float64) float64 { return height * (arrived(t) - arrived(t-ttl)) / ttl }
	},
	"fine-gompertz": func(r dice) shape {
		at, rate, height := r.in(0.05, 0.35), r.in(12, 40), r.in(0.2, 3)
		return func(t float64) float64 { return height * math.Exp(-math.Exp(rate*(at-t))) }
	},
	"fine-table-stops-doubling": func(r dice) shape {
		last, height := r.in(0.1, 0.45), r.in(0.3, 3)
		return func(t float64) float64 { return height * min(1, math.Exp2(math.Floor(math.Log2(t/last)))) }
	},
	"fine-rotated-logs": func(r dice) shape { // keeps the last few files
		files, kept, size := r.in(10, 40), float64(2+r.IntN(3)), r.in(0.05, 0.4)
		return func(t float64) float64 {
			whole, part := math.Modf(t * files)
			return size * (min(whole, kept) + part)
		}
	},
	"fine-batch-job": func(r dice) shape { // loads, works, and lets go slowly
		loaded, done, height := r.in(0.05, 0.3), r.in(0.6, 0.9), r.in(0.3, 3)
		return func(t float64) float64 { return height * (clamp(t/loaded) - clamp((t-done)/(1-done))) }
	},
	"fine-stages": func(r dice) shape { // each stage needs another amount, and the last is not the largest
		levels := []float64{r.in(0, 1), r.in(0, 1), 1, r.in(0, 0.9)}
		return func(t float64) float64 { return levels[int(4*t)] }
	},
	"fine-backlogs": backlogs, "fine-evaluations": evaluations, "fine-office-hours": officeHours, "fine-epochs": epochs,
	"fine-beats": beats, "fine-scavenger": scavenger, "fine-uneven-batches": unevenBatches, "fine-deploy": deploy,
	"fine-warmup-backlogs": sum(warmUp, backlogs), "fine-cache-evaluations": sum(cache, evaluations),
	"fine-step-epochs": sum(step, epochs), "fine-warmup-office-hours": sum(warmUp, officeHours),
	"fine-cache-uneven-batches": sum(cache, unevenBatches), "fine-drop-scavenger": sum(drop, scavenger),

	"leak-random-requests": randomRequests, "leak-uneven-stairs": unevenStairs,
	"leak-quickens-at-night": func(r dice) shape {
		total, cycles := r.leak(), r.in(4, 10)
		return func(t float64) float64 {
			whole, part := math.Modf(t * cycles)
			return total * (whole + part*part*part) / cycles
		}
	},
	"leak-pauses-once": func(r dice) shape {
		total, at, length := r.leak(), r.in(0.2, 0.65), r.in(0.05, 0.15)
		return func(t float64) float64 { return total * (t - length*clamp((t-at)/length)) / (1 - length) }
	},
	"leak-compactions": func(r dice) shape { // each gives back a share of all that has leaked
		total, cycles, kept := r.in(0.3, 1.5), r.in(8, 25), r.in(0.5, 0.9)
		return func(t float64) float64 { return total * (t - (1-kept)*math.Floor(t*cycles)/cycles) }
	},
	"leak-soft-start": func(r dice) shape {
		total, at, width := r.leak(), r.in(0.2, 0.6), r.in(0.02, 0.1)
		soft := func(t float64) float64 { return math.Log1p(math.Exp((t - at) / width)) }
		return func(t float64) float64 { return total * soft(t) / soft(1) }
	},
	"leak-backlogs": sum(steady, backlogs), "leak-evaluations": sum(steady, evaluations), "leak-office-hours": sum(steady, officeHours),
	"leak-epochs": sum(steady, epochs), "leak-beats": sum(steady, beats), "leak-scavenger": sum(steady, scavenger),
	"leak-uneven-batches": sum(steady, unevenBatches), "leak-deploy": sum(steady, deploy),
	"leak-late-epochs": sum(late, epochs), "leak-late-backlogs": sum(late, backlogs),
	"leak-random-requests-warmup": sum(randomRequests, warmUp), "leak-uneven-stairs-spike": sum(unevenStairs, spike),
	"leak-stairs-evaluations": sum(stairs(10, 30), evaluations), "leak-faster-scavenger": sum(power(1.2, 2), scavenger),
}

// backlogs are queues that fill at once, at random times, and drain.
func backlogs(r dice) shape {
	times, tau, height := make([]float64, 3+r.IntN(8)), r.in(0.003, 0.015), r.in(0.2, 1.5)
	for i := range times {
		times[i] = r.Float64()
	}
	return func(t float64) (y float64) {
		for _, at := range times {
			if t > at {
				y += height * math.Exp((at-t)/tau)
			}
		}
		return y
	}
}

// evaluations free the training buffers every so often, and then need more.
func evaluations(r dice) shape {
	cycles, less, more := r.in(8, 30), r.in(0.02, 0.2), r.in(0.2, 1)
	return func(t float64) float64 {
		return []float64{0, 0, 0, 0, 0, 0, 0, -less, more, more}[int(10*math.Mod(t*cycles, 1))]
	}
}

// officeHours is load for half of each day.
func officeHours(r dice) shape {
	days, phase, height := r.in(4, 14), r.in(0, 7), r.in(0.1, 0.8)
	return func(t float64) float64 { return height * max(0, math.Sin(2*math.Pi*days*t+phase)) }
}

// epochs fill a shuffle buffer, hold it and drain it.
func epochs(r dice) shape {
	cycles, edge, height := r.in(10, 50), r.in(0.1, 0.3), r.in(0.2, 1)
	return func(t float64) float64 {
		part := math.Mod(t*cycles, 1)
		return height * clamp(min(part, 0.9-part)/edge)
	}
}

// beats are two workers whose cycles nearly agree.
func beats(r dice) shape {
	a, apart, height := r.in(20, 50), r.in(4, 10), r.in(0.02, 0.1)
	return func(t float64) float64 { return height * (math.Sin(2*math.Pi*a*t) + math.Sin(2*math.Pi*(a+apart)*t)) }
}

// scavenger takes memory at once and gives it back slowly, at uneven times.
func scavenger(r dice) shape {
	usual, height := 1/r.in(10, 40), r.in(0.1, 0.6)
	var start, end float64
	return func(t float64) float64 {
		for t >= end {
			start, end = end, end+usual*r.in(0.8, 1.6)
		}
		return height * clamp(1-(t-start)/(0.7*usual))
	}
}

// unevenBatches is the size of whichever batch is in memory.
func unevenBatches(r dice) shape {
	mean := r.in(0.01, 0.1)
	return func(float64) float64 { return mean * r.ExpFloat64() }
}

// deploy runs an old and a new copy side by side for a while; the new one is a little larger.
func deploy(r dice) shape {
	at, overlap, larger := r.in(0.15, 0.7), r.in(0.01, 0.08), r.in(0, 0.2)
	return func(t float64) float64 { return (1+larger)*clamp((t-at)*100) - clamp((t-at-overlap)*1e9) }
}

// randomRequests leaks a random amount for each of a few hundred requests.
func randomRequests(r dice) shape {
	total, n := r.leak(), r.in(100, 500)
	var next, y float64
	return func(t float64) float64 {
		for ; next < t; next += r.ExpFloat64() / n {
			y += total / n * r.ExpFloat64()
		}
		return y
	}
}

func unevenStairs(r dice) shape {
	total, n := r.leak(), r.in(10, 30)
	var next, y float64
	return func(t float64) float64 {
		for ; next < t; next += r.in(0.5, 1.5) / n {
			y += total / n * r.in(0.5, 1.5)
		}
		return y
	}
}
