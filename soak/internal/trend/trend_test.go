package trend_test

import (
	"flag"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/soak/internal/trend"
)

var (
	curves = flag.Int("curves", 18, "curves to draw of each family")
	seed   = flag.Uint64("seed", 2, "seed of the curves")
	length = flag.Int("samples", 0, "samples in a curve; 0 for 200, 600 and 3,000 in turn")
)

func TestErrorRates(t *testing.T) {
	if testing.Short() {
		t.Skip("draws thousands of curves")
	}
	for name, families := range map[string]map[string]family{"tuned": tuned, "held out": heldOut} {
		t.Run(name, func(t *testing.T) {
			r := dice{rand.New(rand.NewPCG(*seed, 0))}
			drawn, wrong := map[bool]float64{}, map[bool]float64{}
			for _, name := range slices.Sorted(maps.Keys(families)) {
				leak, errors := strings.HasPrefix(name, "leak"), 0
				for i := range *curves {
					samples := *length
					if samples == 0 {
						samples = []int{200, 600, 3000}[i%3]
					}
					result, ok := trend.Analyse(draw(families[name], r, samples), trend.Threshold{})
					if !ok || (result.Shape == trend.Growing) != leak {
						errors++
					}
				}
				drawn[leak] += float64(*curves)
				wrong[leak] += float64(errors)
				if errors > 0 {
					t.Logf("%-24s %d of %d wrong", name, errors, *curves)
				}
			}
			found, alarms := 100-100*wrong[true]/drawn[true], 100*wrong[false]/drawn[false]
			t.Logf("%.2f%% of leaks found, %.2f%% false alarms", found, alarms)
			if (*length == 0 || *length >= 200) && (found < 99 || alarms > 0.5) { // shorter curves are only measured
				t.Error("want at least 99% and at most 0.5%")
			}
		})
	}
}

func TestTheIntervalHoldsTheTrueRate(t *testing.T) {
	r := dice{rand.New(rand.NewPCG(3, 0))}
	const runs = 300
	held := 0
	for range runs {
		points := make([]trend.Point, 200)
		for i := range points {
			points[i] = trend.Point{X: float64(i), Y: 1000 + 2*float64(i) + 10*r.NormFloat64()}
		}
		if got, _ := trend.Analyse(points, trend.Threshold{}); got.Low <= 2 && 2 <= got.High && got.High-got.Low < 1 {
			held++
		}
	}
	if held < runs*92/100 {
		t.Errorf("a narrow 95%% interval held the rate in %d of %d runs", held, runs)
	}
}

func TestTwiceTheDetectableGrowthIsFound(t *testing.T) {
	r := dice{rand.New(rand.NewPCG(4, 0))}
	const runs = 200
	found := 0
	for i := range runs {
		points := draw([]family{sum(), static(0.1), warmUp, unevenGC}[i%4], r, 400)
		clean, _ := trend.Analyse(points, trend.Threshold{})
		for j := range points {
			points[j].Y += 2 * clean.Detectable * float64(j) / 200
		}
		if got, _ := trend.Analyse(points, trend.Threshold{}); got.Shape == trend.Growing {
			found++
		}
	}
	if found < runs*90/100 {
		t.Errorf("found %d of %d", found, runs)
	}
}

// The heap of a loader at rest: its spare buffers depend on the last epoch or two.
func TestAFloorThatWandersIsNoLeakAndHidesNoPlainOne(t *testing.T) {
	for _, leak := range []float64{0, 0.25} {
		r, wrong := dice{rand.New(rand.NewPCG(5, 0))}, 0
		for range 500 {
			points, spare := []trend.Point{{Y: 1}}, 0.0
			for epoch := 1.0; epoch <= 50; epoch++ {
				spare = 0.7*spare + 0.35*r.NormFloat64()
				points = append(points, trend.Point{X: epoch, Y: 19 + spare + leak*epoch})
			}
			if got, _ := trend.Analyse(points, trend.Threshold{Share: 0.02}); (got.Shape == trend.Growing) != (leak > 0) {
				wrong++
			}
		}
		if wrong > 5 {
			t.Errorf("with a leak of %v, %d of 500 verdicts are wrong", leak, wrong)
		}
	}
}

func TestAnyPointsGiveFiniteFigures(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var points []trend.Point
		var x float64
		for range rapid.IntRange(0, 120).Draw(t, "n") {
			x += rapid.SampledFrom([]float64{0, 1e-6, 1, 1, 1, 50}).Draw(t, "dx")
			points = append(points, trend.Point{X: x, Y: rapid.Float64Range(-1e18, 1e18).Draw(t, "y")})
		}
		got, _ := trend.Analyse(points, trend.Threshold{})
		if sum := got.Slope + got.Low + got.High + got.From + got.Level + got.Detectable; math.IsNaN(sum) || math.IsInf(sum, 0) {
			t.Fatalf("%+v", got)
		}
	})
}
