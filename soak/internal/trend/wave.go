package trend

import (
	"math"
	"slices"
)

// The cycles in a run that a wave may have. Faster ones leave a block's floor alone.
const fewestCycles, mostCycles = 2.5, 16

// withoutWave lowers the run to the troughs of a smooth cycle, such as a day's
// traffic, if one accounts for most of its movement. It returns nil if none does.
func (c curve) withoutWave() curve {
	coarse := c.blocks(2*fineBlocks, mean).from(0.1)
	if len(coarse) < fineBlocks {
		return nil
	}
	// In the rises, a trend is a constant and a step is one outlier.
	rises := coarse.rises()
	usual, far := percentile(slices.Clone(rises), 50), 2*coarse.jitter()
	for i, r := range rises {
		rises[i] = max(-far, min(far, r-usual))
	}
	var best wave
	for cycles := fewestCycles; cycles < mostCycles; cycles += 0.1 {
		best = best.or(fitWave(coarse, rises, cycles))
	}
	if best.share < 0.5 {
		return nil
	}
	for around, shift := best.cycles, -0.1; shift < 0.1; shift += 0.01 {
		best = best.or(fitWave(coarse, rises, around+shift))
	}
	calm := slices.Clone(c)
	for i, p := range calm {
		sin, cos := math.Sincos(2 * math.Pi * best.cycles * p.X)
		calm[i].Y -= best.sin*sin + best.cos*cos + math.Hypot(best.sin, best.cos)
	}
	return calm
}

// A wave is a sinusoid, and the share of the variance that it explains.
type wave struct{ cycles, sin, cos, share float64 }

func (w wave) or(other wave) wave {
	if other.share > w.share {
		return other
	}
	return w
}

// fitWave fits the rises of a wave, and a constant, to the rises between the points of c.
func fitWave(c curve, rises []float64, cycles float64) wave {
	var s, k, y, ss, sk, kk, sy, ky, yy float64
	lastSin, lastCos := math.Sincos(2 * math.Pi * cycles * c[0].X)
	for i, r := range rises {
		sin, cos := math.Sincos(2 * math.Pi * cycles * c[i+1].X)
		ds, dk := sin-lastSin, cos-lastCos
		s, k, y, lastSin, lastCos = s+ds, k+dk, y+r, sin, cos
		ss, sk, kk, sy, ky, yy = ss+ds*ds, sk+ds*dk, kk+dk*dk, sy+ds*r, ky+dk*r, yy+r*r
	}
	n := float64(len(rises))
	ss, sk, kk, sy, ky, yy = ss-s*s/n, sk-s*k/n, kk-k*k/n, sy-s*y/n, ky-k*y/n, yy-y*y/n
	det := ss*kk - sk*sk
	if det <= 1e-9*ss*kk || yy <= 0 {
		return wave{}
	}
	w := wave{cycles: cycles, sin: (sy*kk - ky*sk) / det, cos: (ky*ss - sy*sk) / det}
	w.share = (w.sin*sy + w.cos*ky) / yy
	return w
}
