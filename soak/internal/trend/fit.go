package trend

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

// A fit is a least-squares line through a curve, with at most one event added.
type fit struct {
	slope float64 // of the line, over the whole run
	from  float64 // the X at which the event is over
	level float64 // at the last point
	size  float64 // of the event
	sse   float64 // the sum of squared residuals
	alone float64 // the same for the event without a slope
	err   float64 // the standard error of slope
	dof   float64 // degrees of freedom
}

// An event is something that happens once, scaled to go from 0 to 1.
type event func(x float64) float64

func nothing(float64) float64 { return 0 }

func ramp(from, to float64) event {
	return func(x float64) float64 { return min(1, max(0, (x-from)/(to-from))) }
}

func decay(from, tau float64) event {
	return func(x float64) float64 { return 1 - math.Exp((from-x)/tau) }
}

// fitWith fits y = a + slope*x + size*e(x).
func (c curve) fitWith(e event) fit {
	n := float64(len(c))
	var mx, me, my float64
	for _, p := range c {
		mx, me, my = mx+p.X/n, me+e(p.X)/n, my+(p.Y-c[0].Y)/n
	}
	my += c[0].Y
	var xx, xe, ee, xy, ey, yy float64
	for _, p := range c {
		x, g, y := p.X-mx, e(p.X)-me, p.Y-my
		xx, xe, ee, xy, ey, yy = xx+x*x, xe+x*g, ee+g*g, xy+x*y, ey+g*y, yy+y*y
	}
	f := fit{slope: xy / xx, from: c[0].X, alone: yy, dof: n - 2}
	if det := xx*ee - xe*xe; det > 1e-9*xx*ee {
		f.slope, f.size = (xy*ee-ey*xe)/det, (ey*xx-xy*xe)/det
		f.alone, f.dof, xx = yy-ey*ey/ee, n-4, det/ee
	}
	var previous, lagged float64
	for _, p := range c {
		f.level = my + f.slope*(p.X-mx) + f.size*(e(p.X)-me)
		r := p.Y - f.level
		f.sse, lagged, previous = f.sse+r*r, lagged+r*previous, r
	}
	f.dof = max(1, f.dof)
	if f.sse > 0 {
		// Neighbours that err together are worth fewer independent points.
		memory := min(0.7, max(0, lagged/f.sse+2/n)) // 2/n undoes the estimate's bias
		f.err = math.Sqrt(f.sse / f.dof / xx * (1 + memory) / (1 - memory))
	}
	return f
}

// margin is how far the slope may be from the truth, one way, with probability p.
func (f fit) margin(p float64) float64 {
	x := mathext.InvRegIncBeta(f.dof/2, 0.5, 2*(1-p))
	return f.err * math.Sqrt(f.dof*(1-x)/x) // Student's t
}

// bestRamp tries every step, and every ramp that ends by lastWord, up or down.
// It returns the one that fits best beside a slope, and the one that fits best alone.
func (c curve) bestRamp() (best, bestAlone fit) {
	best.sse, bestAlone.alone = math.Inf(1), math.Inf(1)
	for i := range c {
		for j := i + 1; j < len(c) && (j <= i+2 || c[j].X <= lastWord); j++ {
			f := c.fitWith(ramp(c[i].X, c[j].X))
			if j > i+2 {
				f.from = c[j].X
			}
			if f.sse < best.sse {
				best = f
			}
			if f.alone < bestAlone.alone {
				bestAlone = f
			}
		}
	}
	return best, bestAlone
}

// bestDecay fits a warm-up that dies away within the run.
func (c curve) bestDecay() fit {
	best := fit{sse: math.Inf(1)}
	for tau := 0.02; tau < 0.3; tau *= 1.06 {
		if f := c.fitWith(decay(c[0].X, tau)); f.sse < best.sse {
			best = f
		}
	}
	return best
}
