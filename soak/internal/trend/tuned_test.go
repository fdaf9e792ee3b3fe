package trend_test

import "math"

// tuned holds the families that the rule was made on. A name says the right verdict.
var tuned = map[string]family{
	"fine-flat": sum(), "fine-sawtooth": sawtooth, "fine-warmup": warmUp, "fine-step": step, "fine-spike": spike,
	"leak-steady": steady, "leak-stairs": stairs(10, 30), "leak-late": late, "leak-sawtooth": sum(steady, sawtooth),

	"fine-cache": cache, "fine-wave": wave, "fine-slow-teeth": teeth(3, 20), "fine-two-steps": sum(step, step), "fine-drop": drop,
	"fine-noisy": static(0.08), "fine-warmup-step": sum(warmUp, step), "fine-warmup-sawtooth": sum(warmUp, sawtooth),
	"fine-step-sawtooth": sum(step, sawtooth), "fine-cache-sawtooth": sum(cache, sawtooth),
	"leak-warmup": sum(steady, warmUp), "leak-step": sum(steady, step), "leak-spike": sum(steady, spike),
	"leak-cache": sum(steady, cache), "leak-wave": sum(steady, wave), "leak-slow-teeth": sum(steady, teeth(7, 20)),
	"leak-drop": sum(steady, drop), "leak-noisy": sum(steady, static(0.04)), "leak-few-stairs": stairs(6, 9),
	"leak-bursts": bursts, "leak-faster": power(1.5, 4), "leak-slower": power(0.6, 0.9), "leak-doubling": doubling,

	"fine-sigmoid": func(r dice) shape {
		at, width, height := r.in(0.1, 0.55), r.in(0.005, 0.04), r.in(0.1, 2)
		return func(t float64) float64 { return height / (1 + math.Exp((at-t)/width)) }
	},
	"fine-rounded-cache": func(r dice) shape {
		full, exponent, height := r.in(0.2, 0.7), r.in(0.4, 2), r.in(0.2, 3)
		return func(t float64) float64 { return height * math.Pow(clamp(t/full), exponent) }
	},
	"fine-cache-in-stairs": func(r dice) shape {
		full, steps, height := r.in(0.2, 0.65), float64(4+r.IntN(12)), r.in(0.2, 2)
		return func(t float64) float64 { return height * math.Floor(steps*clamp(t/full)) / steps }
	},
	"fine-overshoot": func(r dice) shape {
		tau, height := r.in(0.02, 0.1), r.in(0.3, 2)
		return func(t float64) float64 { return height * (1 - math.Exp(-t/tau)*(1-3*t/tau)) }
	},
	"fine-shrinking":   func(r dice) shape { s := steady(r); return func(t float64) float64 { return -s(t) / 2 } },
	"fine-many-spikes": sum(spike, spike, spike, spike, spike, spike),
	"fine-hump":        hump, "fine-square-wave": squareWave, "fine-uneven-gc": unevenGC, "fine-heavy-tails": heavyTails,
	"fine-swelling-teeth":  func(r dice) shape { s := unevenGC(r); return func(t float64) float64 { return s(t) * (0.5 + t/2) } },
	"fine-warmup-gc-spike": sum(warmUp, unevenGC, spike),

	"leak-exponential": func(r dice) shape {
		rate, total := r.in(1, 6), r.leak()
		return func(t float64) float64 { return total * math.Expm1(rate*t) / math.Expm1(rate) }
	},
	"leak-on-and-off": func(r dice) shape {
		cycles, duty, total := r.in(8, 25), r.in(0.2, 0.7), r.leak()
		return func(t float64) float64 {
			whole, part := math.Modf(t * cycles)
			return total * (whole + clamp(part/duty)) / cycles
		}
	},
	"leak-two-rates": func(r dice) shape {
		at, a, b := r.in(0.2, 0.8), r.leak(), r.leak()
		return func(t float64) float64 { return a*min(t, at) + b*max(0, t-at) }
	},
	"leak-gc-doubles": func(r dice) shape {
		live, garbage := steady(r), unevenGC(r)
		return func(t float64) float64 { return live(t) + (1+live(t))*garbage(t) }
	},
	"leak-hump": sum(steady, hump), "leak-square-wave": sum(steady, squareWave), "leak-heavy-tails": sum(steady, heavyTails),
	"leak-many-spikes":       sum(steady, spike, spike, spike, spike, spike, spike),
	"leak-stairs-gc":         sum(stairs(10, 30), unevenGC),
	"leak-late-after-warmup": sum(warmUp, late),
	"leak-warmup-step-spike": sum(steady, warmUp, step, spike),
	"leak-cache-gc":          sum(steady, cache, unevenGC),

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

	"fine-late-step": lateStep, "fine-three-steps": sum(step, step, step), "fine-step-spike": sum(step, spike),
	"fine-slow-warmup": func(r dice) shape {
		tau, height := r.in(0.1, 0.18), r.in(0.2, 3)
		return func(t float64) float64 { return height * (1 - math.Exp(-t/tau)) }
	},
	"fine-hyperbola": func(r dice) shape {
		half, height := r.in(0.002, 0.02), r.in(0.2, 1)
		return func(t float64) float64 { return height * t / (t + half) }
	},
	"fine-cache-step": sum(cache, step), "fine-warmup-wave": sum(warmUp, wave), "fine-cache-wave": sum(cache, wave), "fine-step-wave": sum(step, wave),
	"fine-warmup-hump": sum(warmUp, hump), "fine-two-waves": sum(wave, wave), "fine-gc-spikes": sum(unevenGC, spike, spike),
	"fine-warmup-slow-teeth": sum(warmUp, teeth(5, 20)), "fine-drop-sawtooth": sum(drop, sawtooth), "fine-warmup-square": sum(warmUp, squareWave),
	"fine-checkpoints": checkpoints, "fine-pages": pages(warmUp), "fine-slow-exit": exit(warmUp), "fine-two-caches": sum(cache, cache),
	"fine-step-heavy": sum(step, heavyTails), "fine-warmup-noisy": sum(warmUp, static(0.04)), "fine-dip": trough,
	"leak-late-step-on": sum(steady, lateStep), "leak-checkpoints": sum(steady, checkpoints), "leak-pages": pages(steady), "leak-slow-exit": exit(steady),
	"leak-late-sawtooth": sum(late, sawtooth), "leak-stairs-sawtooth": sum(stairs(10, 30), sawtooth), "leak-warmup-sawtooth": sum(steady, warmUp, sawtooth),
	"leak-late-wave": sum(late, wave), "leak-stairs-spike": sum(stairs(10, 30), spike), "leak-stairs-step": sum(stairs(10, 30), step),
	"leak-bursts-warmup": sum(bursts, warmUp), "leak-late-cache": sum(late, cache), "leak-two-steps": sum(steady, step, step), "leak-late-drop": sum(late, drop),
	"leak-step-sawtooth": sum(steady, step, sawtooth), "leak-stairs-cache": sum(stairs(10, 30), cache), "leak-late-heavy": sum(late, heavyTails),
	"leak-dip": sum(steady, trough),
	"leak-very-late": func(r dice) shape {
		start, total := r.in(0.6, 0.85), r.leak()
		return func(t float64) float64 { return total * max(0, t-start) / (1 - start) }
	},
}
