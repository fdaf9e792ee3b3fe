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

func lateStep(r dice) shape {
	at, height := r.in(0.75, 0.97), r.in(0.05, 0.4)
	return func(t float64) float64 { return height * clamp((t-at)*1e9) }
}

// checkpoints are short, regular peaks.
func checkpoints(r dice) shape {
	cycles, duty, height := r.in(4, 30), r.in(0.03, 0.2), r.in(0.3, 2)
	return func(t float64) float64 { return height * clamp((math.Mod(t*cycles, 1)-1+duty)*1e9) }
}

// pages rounds a shape up to the arenas that an allocator takes.
func pages(f family) family {
	return func(r dice) shape {
		s, size := f(r), r.in(0.005, 0.03)
		return func(t float64) float64 { return size * math.Ceil(s(t)/size) }
	}
}

// exit frees nearly everything over the last few hundredths of the run.
func exit(f family) family {
	return func(r dice) shape {
		s, at := f(r), r.in(0.9, 0.98)
		return func(t float64) float64 { return s(t) - (0.9+s(t))*clamp((t-at)/(1-at)) }
	}
}

func trough(r dice) shape { h := hump(r); return func(t float64) float64 { return -h(t) / 2 } }
