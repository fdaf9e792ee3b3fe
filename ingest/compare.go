package ingest

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/millrace/millrace/internal/stats"
)

// ErrSlower means that a run was slower than its baseline by more than the noise.
var ErrSlower = errors.New("slower than the baseline")

// A Comparison is the rate of a run beside that of a baseline.
type Comparison struct {
	Epochs int `json:"epochs"` // how many were compared
	// Change is the median over the epochs: -0.2 means a fifth fewer records a second.
	Change float64 `json:"change"`
	// Noise is the largest fall that is not taken for a regression.
	Noise float64 `json:"noise"`
}

// Compare sets each epoch beside the one in the same place in a baseline, since
// a first epoch is rightly slower than the rest. The noise is three standard
// errors, from how much those pairs disagree, but at least 15% for one epoch,
// falling to 5% for nine or more.
//
// If the fall is beyond the noise, the error wraps [ErrSlower].
func Compare(baseline, current []Stats) (Comparison, error) {
	ratios := make([]float64, min(len(baseline), len(current))) // as logarithms
	if len(ratios) == 0 {
		return Comparison{}, errors.New("ingest: there are no epochs to compare")
	}
	for i := range ratios {
		if baseline[i].RecordsPerSecond() <= 0 {
			return Comparison{}, fmt.Errorf("ingest: epoch %d of the baseline has no rate", i)
		}
		ratios[i] = math.Log(max(current[i].RecordsPerSecond()/baseline[i].RecordsPerSecond(), 1e-9))
	}
	change := median(ratios)
	for i := range ratios {
		ratios[i] = math.Abs(ratios[i] - change)
	}
	const madToDeviation = 1.4826 // for a normal distribution
	root := math.Sqrt(float64(len(ratios)))
	c := Comparison{
		Epochs: len(ratios),
		Change: math.Expm1(change),
		Noise:  max(-math.Expm1(-3*madToDeviation*median(ratios)/root), 0.15/root, 0.05),
	}
	if c.Change < -c.Noise {
		return c, fmt.Errorf("ingest: %w: %v", ErrSlower, c)
	}
	return c, nil
}

func (c Comparison) String() string {
	return fmt.Sprintf("%+.1f%% records/s in %s, with noise of %.1f%%", 100*c.Change, english.Plural(c.Epochs, "epoch", ""), 100*c.Noise)
}

// median sorts values.
func median(values []float64) float64 {
	slices.Sort(values)
	return (stats.Percentile(values, 50) + values[len(values)/2]) / 2
}
