package htmlreport

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/millrace/millrace/soak"
)

// A size is a chart's width and height, in pixels.
type size struct{ Width, Height int }

var (
	smallChart = size{290, 120}
	largeChart = size{560, 170}
)

// The margins around the plot, which hold the axes' labels.
const (
	marginLeft, marginRight = 58, 16
	marginTop, marginBottom = 12, 18
)

// A chart is a series in pixels, for the template to draw as SVG.
type chart struct {
	size
	Left, Right, Top, Bottom int // of the plot
	Times, Levels            []tick
	Path                     string
	Trend                    *segment
	Limit                    *tick
	WarmUp                   *band
	Gaps                     []band
	Restarts                 []int
}

type tick struct {
	At    int
	Label string
}

type segment struct{ X1, Y1, X2, Y2 int }

type band struct{ X, Width int }

// An axis maps values to pixels.
type axis struct {
	low, high float64
	from, to  int
}

func (a axis) at(value float64) int {
	share := min(1, max(0, (value-a.low)/(a.high-a.low)))
	return a.from + int(math.Round(share*float64(a.to-a.from)))
}

// ticks marks the multiples of step, and at most a dozen.
func (a axis) ticks(step float64, unit soak.Unit) []tick {
	var ticks []tick
	first := math.Ceil(a.low / step)
	for i := range 12 {
		if value := (first + float64(i)) * step; value <= a.high {
			ticks = append(ticks, tick{At: a.at(value), Label: unit.Format(value)})
		}
	}
	return ticks
}

// roundStep returns a step of at least rough whose multiples read well in unit.
func roundStep(rough float64, unit soak.Unit) float64 {
	if unit == soak.Bytes {
		return math.Exp2(math.Ceil(math.Log2(max(1, rough))))
	}
	if unit == soak.Seconds && rough > 10 {
		for _, step := range []float64{15, 30, 60, 120, 300, 600, 900, 1800, 3600, 2 * 3600, 3 * 3600, 6 * 3600, 12 * 3600} {
			if step >= rough {
				return step
			}
		}
		return 86400 * roundStep(max(1, rough/86400), soak.Count)
	}
	power := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, multiple := range []float64{1, 2, 5} {
		if multiple*power >= rough {
			return multiple * power
		}
	}
	return 10 * power
}

func newChart(s soak.Series, subject soak.Subject, size size) chart {
	c := chart{size: size, Left: marginLeft, Right: size.Width - marginRight, Top: marginTop, Bottom: size.Height - marginBottom}
	points := slices.DeleteFunc(slices.Clone(s.Points), func(p soak.Point) bool { return math.IsNaN(p.Value) || math.IsInf(p.Value, 0) })
	times := axis{high: max(subject.Elapsed.Seconds(), 1e-9), from: c.Left, to: c.Right}
	// The axis starts at zero, so that noise does not look like growth.
	levels := axis{from: c.Bottom, to: c.Top}
	for _, p := range points {
		times.high, levels.low, levels.high = max(times.high, p.Time.Seconds()), min(levels.low, p.Value), max(levels.high, p.Value)
	}
	limit, label := s.Max, "limit "
	if limit == 0 {
		limit, label = s.Reserve, "reserve "
	}
	if limit != 0 && limit < 4*levels.high {
		levels.high = max(levels.high, limit)
	}
	if levels.high += (levels.high - levels.low) / 10; levels.high == levels.low {
		levels.high = 1
	}
	if limit != 0 {
		if label += s.Unit.Format(limit); limit > levels.high {
			label += " ↑" // far above, where it would flatten the series
		}
		c.Limit = &tick{At: levels.at(limit), Label: label}
	}
	c.Times = times.ticks(roundStep(times.high*55/float64(c.Right-c.Left), soak.Seconds), soak.Seconds)
	c.Levels = levels.ticks(roundStep((levels.high-levels.low)*22/float64(c.Bottom-c.Top), s.Unit), s.Unit)

	x := func(t time.Duration) int { return times.at(t.Seconds()) }
	c.Path = path(points, s.Gaps, x, levels)
	if t := s.Finding.Trend; t != nil {
		c.Trend = &segment{x(t.From), levels.at(t.Start), x(t.To), levels.at(t.End)}
		c.WarmUp = &band{c.Left, x(t.WarmUp) - c.Left}
	}
	for _, g := range s.Gaps {
		c.Gaps = append(c.Gaps, band{x(g.From), max(1, x(g.To)-x(g.From))})
	}
	for _, r := range subject.Restarts {
		c.Restarts = append(c.Restarts, x(r.Time))
	}
	return c
}

// path joins the points, except across gaps. It leaves out what would not change a pixel.
func path(points []soak.Point, gaps []soak.Gap, x func(time.Duration) int, levels axis) string {
	var b strings.Builder
	var penX, penY int
	for i, p := range points {
		toX, toY := x(p.Time), levels.at(p.Value)
		broken := i == 0
		for ; len(gaps) > 0 && gaps[0].From < p.Time; gaps = gaps[1:] {
			broken = true
		}
		flat := i+1 < len(points) && toY == penY && levels.at(points[i+1].Value) == penY &&
			(len(gaps) == 0 || gaps[0].From >= points[i+1].Time)
		switch {
		case broken:
			fmt.Fprintf(&b, "M%d %dl0 0", toX, toY)
		case flat || toX == penX && toY == penY:
			continue
		default:
			fmt.Fprintf(&b, " %d %d", toX-penX, toY-penY)
		}
		penX, penY = toX, toY
	}
	return b.String()
}
