package trend_test

import "math"

// heldOut holds families that no constant was chosen on. Two checks were added for
// faults that they showed: the one for "ringing" and the one for "reversed-teeth".
var heldOut = map[string]family{
	"fine-lru": func(r dice) shape { // fills, then evicts a tenth at a time
		full, cycles, height := r.in(0.1, 0.5), r.in(10, 40), r.in(0.3, 2)
		return func(t float64) float64 {
			return height * min(t/full, 0.9+0.1*math.Mod(t*cycles, 1))
		}
	},
	"fine-two-warmups": func(r dice) shape {
		first, second, at := warmUp(r), warmUp(r), r.in(0.15, 0.4)
		return func(t float64) float64 { return first(t) + second(2*max(0, t-at)) }
	},
	"fine-high-water": func(r dice) shape { // a pool as large as the largest request so far
		scale, most := r.in(0.05, 0.5), 0.0
		return func(float64) float64 { most = max(most, r.Float64()); return scale * most }
	},
	"fine-ringing": func(r dice) shape {
		tau, cycles, height := r.in(0.1, 0.3), r.in(4, 15), r.in(0.2, 1)
		return func(t float64) float64 { return height * (1 - math.Exp(-t/tau)*math.Cos(2*math.Pi*cycles*t)) }
	},
	"fine-reversed-teeth": func(r dice) shape { s := teeth(8, 60)(r); return func(t float64) float64 { return s(1 - t) } },
	"fine-last-minute": func(r dice) shape { // writes its results at the end
		at, height := r.in(0.96, 0.995), r.in(0.3, 2)
		return func(t float64) float64 { return height * clamp((t-at)*200) }
	},
	"fine-triangles": triangles, "fine-requests": requests, "fine-dips": dips, "fine-startup-peak": startupPeak,
	"fine-step-on-triangles": sum(step, triangles), "fine-cache-requests": sum(cache, requests),

	"leak-triangles": sum(steady, triangles), "leak-requests": sum(steady, requests), "leak-dips": sum(steady, dips),
	"leak-startup-peak": sum(steady, startupPeak), "leak-stairs-after-warmup": sum(stairs(10, 30), warmUp),
	"leak-late-spikes": sum(late, spike, spike), "leak-late-gc": sum(late, unevenGC), "leak-late-step": sum(late, step),
	"leak-append": func(r dice) shape { // a slice that grows by a quarter when full
		total, phase := r.in(0.3, 2), r.Float64()
		return func(t float64) float64 { return total * math.Pow(1.25, math.Floor(math.Log(t)/math.Log(1.25)+phase)) }
	},
	"leak-daily-traffic": func(r dice) shape {
		total, w := r.leak(), 2*math.Pi*r.in(3, 10)
		return func(t float64) float64 { return total * (t + math.Sin(w*t)/w) }
	},
	"leak-partly-freed": func(r dice) shape { // each cycle gives back only part of what it took
		total, cycles, kept := r.leak(), r.in(8, 40), r.in(0.1, 0.6)
		return func(t float64) float64 {
			whole, part := math.Modf(t * cycles)
			return total / cycles * (whole + part/kept)
		}
	},
	"leak-then-exit": func(r dice) shape {
		s, at := steady(r), r.in(0.98, 0.998)
		return func(t float64) float64 { return s(t) - (0.9+s(t))*clamp((t-at)*300) }
	},
}

func triangles(r dice) shape {
	cycles, phase, height := r.in(8, 40), r.Float64(), r.in(0.1, 0.8)
	return func(t float64) float64 { return 2 * height * math.Abs(math.Mod(t*cycles+phase, 1)-0.5) }
}

// requests is the memory of a few requests in flight, which come and go at random.
func requests(r dice) shape {
	size, inFlight := r.in(0.01, 0.1), 0
	return func(float64) float64 {
		inFlight = min(8, max(0, inFlight+r.IntN(5)-2))
		return size * float64(inFlight)
	}
}

// dips are single samples that are far too low, as when a child is being replaced.
func dips(r dice) shape {
	chance, depth := r.in(0.001, 0.01), r.in(0.2, 0.8)
	return func(float64) float64 { return -depth * clamp((chance-r.Float64())*1e9) }
}

func startupPeak(r dice) shape {
	until, height := r.in(0.05, 0.3), r.in(0.5, 3)
	return func(t float64) float64 { return height * t / until * clamp((until-t)*1e9) }
}
