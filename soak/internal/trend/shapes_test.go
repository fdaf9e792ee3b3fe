package trend_test

import (
	"math"
	"math/rand/v2"

	"github.com/millrace/millrace/soak/internal/trend"
)

// A shape maps a share of the run to growth, as a share of the starting level.
type shape func(t float64) float64

// A family draws shapes of one kind.
type family func(r dice) shape

type dice struct{ *rand.Rand }

func (r dice) in(low, high float64) float64 { return low + (high-low)*r.Float64() }

// leak is how much a leak adds over the run.
func (r dice) leak() float64 { return r.in(0.15, 1.5) }

func clamp(x float64) float64 { return min(1, max(0, x)) }

func sum(families ...family) family {
	return func(r dice) shape {
		shapes := make([]shape, len(families))
		for i, f := range families {
			shapes[i] = f(r)
		}
		return func(t float64) (y float64) {
			for _, s := range shapes {
				y += s(t)
			}
			return y
		}
	}
}

func teeth(fewest, most float64) family {
	return func(r dice) shape {
		cycles, height := r.in(fewest, most), r.in(0.2, 1)
		return func(t float64) float64 { return height * math.Mod(t*cycles, 1) }
	}
}

func warmUp(r dice) shape {
	tau, height := r.in(0.02, 0.12), r.in(0.2, 3)
	return func(t float64) float64 { return height * (1 - math.Exp(-t/tau)) }
}

func step(r dice) shape {
	at, height := r.in(0.1, 0.75), r.in(0.05, 0.4)
	return func(t float64) float64 { return height * clamp((t-at)*1e9) }
}

func spike(r dice) shape {
	at, height := r.in(0.2, 0.98), r.in(0.5, 2)
	return func(t float64) float64 { return height * (clamp((t-at)*1e9) - clamp((t-at-0.02)*1e9)) }
}

func cache(r dice) shape {
	full, height := r.in(0.1, 0.75), r.in(0.2, 2)
	return func(t float64) float64 { return height * clamp(t/full) }
}

func wave(r dice) shape {
	cycles, phase, height := r.in(3, 12), r.in(0, 7), r.in(0.02, 0.2)
	return func(t float64) float64 { return height * math.Sin(2*math.Pi*cycles*t+phase) }
}

func drop(r dice) shape {
	at, height := r.in(0.1, 0.7), r.in(0.05, 0.3)
	return func(t float64) float64 { return -height * clamp((t-at)*1e9) }
}

func static(height float64) family {
	return func(r dice) shape { return func(float64) float64 { return height * r.NormFloat64() } }
}

func steady(r dice) shape {
	total := r.leak()
	return func(t float64) float64 { return total * t }
}

func stairs(fewest, most int) family {
	return func(r dice) shape {
		steps, total := float64(fewest+r.IntN(most-fewest+1)), r.leak()
		return func(t float64) float64 { return total * math.Floor(t*steps) / steps }
	}
}

func late(r dice) shape {
	start, total := r.in(0.3, 0.6), r.leak()
	return func(t float64) float64 { return total * max(0, t-start) / (1 - start) }
}

func bursts(r dice) shape {
	times, total := make([]float64, 20+r.IntN(40)), r.leak()
	for i := range times {
		times[i] = r.Float64()
	}
	return func(t float64) (y float64) {
		for _, at := range times {
			y += total * clamp((t-at)*1e9) / float64(len(times))
		}
		return y
	}
}

func power(low, high float64) family {
	return func(r dice) shape {
		exponent, total := r.in(low, high), r.leak()
		return func(t float64) float64 { return total * math.Pow(t, exponent) }
	}
}

func doubling(r dice) shape {
	last, total := r.in(0.52, 0.95), r.in(0.5, 3)
	return func(t float64) float64 { return total * math.Exp2(math.Floor(math.Log2(t/last))) }
}

// draw samples a shape under noise of 0.1% to 1%, which may wander.
func draw(f family, r dice, samples int) []trend.Point {
	s, level, noise := f(r), r.in(50e6, 8e9), r.in(0.001, 0.01)
	memory := []float64{0, 0.5, 0.9}[r.IntN(3)]
	points := make([]trend.Point, samples)
	var wander float64
	for i := range points {
		wander = memory*wander + r.NormFloat64()*noise*math.Sqrt(1-memory*memory)
		points[i] = trend.Point{X: float64(i), Y: math.Round(level * (1 + s(float64(i)/float64(samples)) + wander))}
	}
	return points
}

var sawtooth = teeth(25, 80)

// tuned holds the families that the rule's constants were chosen on. A name says the right verdict.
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
}

func hump(r dice) shape {
	at, width, height := r.in(0.1, 0.75), r.in(0.04, 0.15), r.in(0.2, 1)
	return func(t float64) float64 { return height * math.Sin(math.Pi*clamp((t-at)/width)) }
}

func squareWave(r dice) shape {
	cycles, duty, height := r.in(6, 40), r.in(0.2, 0.7), r.in(0.1, 1)
	return func(t float64) float64 { return height * clamp((duty-math.Mod(t*cycles, 1))*1e9) }
}

// unevenGC is a sawtooth whose teeth differ in length.
func unevenGC(r dice) shape {
	usual, height := 1/r.in(15, 50), r.in(0.2, 1)
	var start, end float64
	return func(t float64) float64 {
		for t >= end {
			start, end = end, end+usual*r.in(0.5, 1.5)
		}
		return height * (t - start) / usual
	}
}

func heavyTails(r dice) shape {
	scale := r.in(0.005, 0.04)
	return func(float64) float64 { return scale * math.Exp(1.5*r.NormFloat64()) }
}
