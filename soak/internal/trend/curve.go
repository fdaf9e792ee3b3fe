package trend

import (
	"cmp"
	"math"
	"slices"

	"github.com/millrace/millrace/internal/stats"
)

// fineBlocks is how many blocks a run is cut into at first.
const fineBlocks = 40

// A curve is points in order of X, which runs from 0 to 1 over the run.
type curve []Point

// from returns the part of c at or after x.
func (c curve) from(x float64) curve {
	i, _ := slices.BinarySearchFunc(c, x, func(p Point, x float64) int { return cmp.Compare(p.X, x) })
	return c[i:]
}

// before returns the part of c before x.
func (c curve) before(x float64) curve { return c[:len(c)-len(c.from(x))] }

// blocks cuts the run into n equal stretches, and picks a point for each that has any.
func (c curve) blocks(n int, pick func(curve) Point) curve {
	var picked curve
	for i := 1; len(c) > 0; i++ {
		block := c
		if i < n {
			block = c.before(float64(i) / float64(n))
		}
		if len(block) > 0 {
			picked = append(picked, pick(block))
		}
		c = c[len(block):]
	}
	return picked
}

func byY(a, b Point) int { return cmp.Compare(a.Y, b.Y) }

func lowest(c curve) Point  { return slices.MinFunc(c, byY) }
func highest(c curve) Point { return slices.MaxFunc(c, byY) }

func middle(c curve) Point {
	values := make([]float64, len(c))
	for i, p := range c {
		values[i] = p.Y
	}
	return Point{c[(len(c)-1)/2].X, percentile(values, 50)}
}

func mean(c curve) (m Point) {
	for _, p := range c {
		m.X, m.Y = m.X+p.X/float64(len(c)), m.Y+p.Y/float64(len(c))
	}
	return m
}

// percentile sorts values.
func percentile(values []float64, p float64) float64 {
	slices.Sort(values)
	return stats.Percentile(values, p)
}

// rises returns the differences between neighbours.
func (c curve) rises() []float64 {
	rises := make([]float64, len(c)-1)
	for i := range rises {
		rises[i] = c[i+1].Y - c[i].Y
	}
	return rises
}

// regularRise is the rise from one point to the next, if c is a sawtooth with even teeth; otherwise 0.
func (c curve) regularRise() float64 {
	rise, sign := percentile(c.rises(), 45), 1.0
	if fall := percentile(c.rises(), 55); fall < 0 {
		rise, sign = -fall, -1 // its teeth jump up and slide down
	}
	var teeth []float64
	last := 0
	for i, r := range c.rises() {
		if sign*r < -rise {
			teeth, last = append(teeth, float64(i-last)), i
		}
	}
	if rise <= 0 || len(teeth) == 0 || percentile(teeth, 85)-percentile(teeth, 15) > 1 {
		return 0
	}
	return rise
}

// jitter estimates the spread of rises, whatever a few of them do.
func (c curve) jitter() float64 {
	rises := c.rises()
	usual := percentile(rises, 50)
	for i, r := range rises {
		rises[i] = math.Abs(r - usual)
	}
	return 1.48 * percentile(rises, 50)
}

// end returns the last stretch of c.
func (c curve) end() curve { return c.from(min(lastWord, c[len(c)-1].X)) }

// finalHeight is the most that c reaches near its end, where a program may already be tidying up.
func (c curve) finalHeight() float64 { return highest(c.end()).Y }

// withoutSpikes replaces a point that is far from the median of its neighbours.
// A step is its own median, so it stays sharp.
func (c curve) withoutSpikes() curve {
	if len(c) < 3 {
		return c
	}
	far := 4 * c.jitter()
	smooth, spikes := slices.Clone(c), 0
	for i, p := range c {
		reach := min(4, i, len(c)-1-i)
		if m := middle(c[i-reach : i+reach+1]).Y; math.Abs(p.Y-m) > far {
			smooth[i].Y = m
			spikes++
		}
	}
	if spikes > len(c)/5 {
		return c // so many are a cycle, whose rhythm with the blocks would pass for a trend
	}
	return smooth
}

// exit returns the X after which c plunges for good, as memory does while a program exits, or 1.
func (c curve) exit() float64 {
	end := c.from(lastWord)
	if len(end) < 2 || len(c) < 2*len(end) {
		return 1
	}
	top := slices.Index(c, highest(end))
	usual := max(4*c.jitter(), 2*c[:top+1].deepestFall())
	if c[top].Y-c[len(c)-1].Y <= usual || c[len(c)-1] != lowest(c[top:]) {
		return 1
	}
	for c[top].Y <= c[top+1].Y {
		top++
	}
	return c[top].X
}

// withoutSteps lowers what follows each of the n largest rises, if they stand out, to make them usual.
func (c curve) withoutSteps(n int) curve {
	usual, far := percentile(c.rises(), 50), 4*c.jitter()
	c = slices.Clone(c)
	for range n {
		rises := c.rises()
		i := slices.Index(rises, slices.Max(rises))
		if rises[i]-usual <= far {
			break
		}
		for j := i + 1; j < len(c); j++ {
			c[j].Y -= rises[i] - usual
		}
	}
	return c
}

// withoutTwoSteps raises what comes before the steps in c, if it has just two after its warm-up.
// A fit has room for only one.
func (c curve) withoutTwoSteps() curve {
	body := c.from(warmUpEnd)
	rises := body.rises()
	usual := percentile(rises, 50)
	if n := len(rises); n < 3 || rises[n-2]-usual <= max(4*body.jitter(), 2*(rises[n-3]-usual)) {
		return c
	}
	two := body.withoutSteps(2)
	height := body[len(body)-1].Y - two[len(two)-1].Y
	c = slices.Concat(c.before(warmUpEnd), two)
	for i := range c {
		c[i].Y += height
	}
	return c
}

// withoutDrop raises what follows the largest fall, to undo it.
func (c curve) withoutDrop() curve {
	c, rises := slices.Clone(c), c.rises()
	i := slices.Index(rises, slices.Min(rises))
	for j := i + 1; j < len(c); j++ {
		c[j].Y -= min(0, rises[i])
	}
	return c
}

// deepestFall is the most that c ever lies below an earlier point.
func (c curve) deepestFall() float64 {
	peak, fall := c[0].Y, 0.0
	for _, p := range c {
		peak = max(peak, p.Y)
		fall = max(fall, peak-p.Y)
	}
	return fall
}

// troughs returns the lowest point of each swing about the line through c.
func (c curve) troughs() curve {
	body := c.from(warmUpEnd)
	if len(body) < 3 {
		return nil
	}
	line := body.fitWith(nothing)
	swing := 1.5 * math.Sqrt(line.sse/float64(len(body)))
	height := func(p Point) float64 { return p.Y - line.slope*p.X }
	var troughs curve
	turn, falling := c[0], false
	for _, p := range c {
		switch away := height(p) - height(turn); {
		case falling && away > swing:
			troughs = append(troughs, turn)
			turn, falling = p, false
		case !falling && -away > swing:
			turn, falling = p, true
		case falling == (away < 0):
			turn = p
		}
	}
	return troughs
}
