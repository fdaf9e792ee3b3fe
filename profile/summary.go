package profile

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
	pprof "github.com/google/pprof/profile"
)

// A Summary says where the total of a merged profile went. Its values are of the
// profile's default sample type, the one that go tool pprof shows.
type Summary struct {
	Type  string `json:"type"` // such as "cpu" or "inuse_space"
	Unit  string `json:"unit"` // such as "nanoseconds" or "bytes"
	Total int64  `json:"total"`
	// Functions are all those in the profile, the largest Flat first, whatever its sign.
	Functions []Function `json:"functions"`
	// Outlier is nil if there are fewer than three workers, or if all are alike.
	Outlier *Outlier `json:"outlier,omitempty"`
}

// A Function is one function's part in a [Summary].
type Function struct {
	Name       string `json:"name"`
	Flat       int64  `json:"flat"`       // in the function itself
	Cumulative int64  `json:"cumulative"` // in it and in what it calls
}

// An Outlier is the worker whose Flat values are furthest from the mean of the
// others', summed over all functions. Some worker always is; Distance says by
// how much.
type Outlier struct {
	Worker int `json:"worker"`
	// Distance is that sum as a share of both totals: 0 for the same values, and
	// 1 for no function in common.
	Distance float64 `json:"distance"`
	Function string  `json:"function"` // where it differs most
	Flat     int64   `json:"flat"`     // its value there
	Others   int64   `json:"others"`   // and the mean of the others'
}

// Summary summarises the merged profile of a kind, such as "cpu.pprof".
func (c *Capture) Summary(kind string) (*Summary, error) {
	if !slices.Contains(c.Merged, kind) {
		return nil, captureError(c.Name, fmt.Errorf("it has no merged %s, only %q", kind, c.Merged))
	}
	p, err := c.parse(mergedName(kind))
	if err != nil {
		return nil, captureError(c.Name, err)
	}
	column, err := p.SampleIndexByName("")
	if err != nil || column < 0 {
		return nil, captureError(c.Name, fmt.Errorf("its %s has no sample type", kind))
	}

	workers := map[int]map[string]int64{}
	for _, f := range c.Files {
		if f.Kind == kind {
			workers[f.Worker] = map[string]int64{}
		}
	}
	s := &Summary{Type: p.SampleType[column].Type, Unit: p.SampleType[column].Unit}
	functions := tally{}
	for _, sample := range p.Sample {
		value, stack := sample.Value[column], functionNames(sample)
		s.Total += value
		functions.of(stack[0]).Flat += value
		for _, label := range sample.Label[workerLabel] {
			if w, err := strconv.Atoi(label); err == nil && workers[w] != nil {
				workers[w][stack[0]] += value
			}
		}
		slices.Sort(stack)
		for _, name := range slices.Compact(stack) { // a recursive function counts once
			functions.of(name).Cumulative += value
		}
	}
	s.Functions = functions.ranked()
	s.Outlier = findOutlier(s.Functions, workers)
	return s, nil
}

// Top returns the first n functions, or all if there are fewer.
func (s *Summary) Top(n int) []Function { return s.Functions[:max(0, min(n, len(s.Functions)))] }

// Minus returns the change from base to s, function by function. For the stacks
// behind it, give both merged files to go tool pprof -diff_base.
func (s *Summary) Minus(base *Summary) (*Summary, error) {
	if s.Type != base.Type || s.Unit != base.Unit {
		return nil, fmt.Errorf("profile: cannot subtract %s (%s) from %s (%s)", base.Type, base.Unit, s.Type, s.Unit)
	}
	functions := tally{}
	for _, f := range s.Functions {
		*functions.of(f.Name) = f
	}
	for _, f := range base.Functions {
		functions.of(f.Name).Flat -= f.Flat
		functions.of(f.Name).Cumulative -= f.Cumulative
	}
	return &Summary{Type: s.Type, Unit: s.Unit, Total: s.Total - base.Total, Functions: functions.ranked()}, nil
}

// Format returns a value in s's unit as people write it: "1.2s", "3.4 MiB".
func (s *Summary) Format(value int64) string {
	switch {
	case value < 0 && value != math.MinInt64:
		return "-" + s.Format(-value)
	case s.Unit == "nanoseconds":
		return time.Duration(value).Round(time.Microsecond).String()
	case s.Unit == "bytes":
		return humanize.IBytes(uint64(value))
	}
	return strconv.FormatInt(value, 10)
}

// functionNames returns a sample's stack, innermost first and never empty.
func functionNames(sample *pprof.Sample) (names []string) {
	for _, location := range sample.Location {
		if len(location.Line) == 0 {
			names = append(names, fmt.Sprintf("%#x", location.Address))
		}
		for _, line := range location.Line {
			names = append(names, line.Function.Name)
		}
	}
	if len(names) == 0 {
		return []string{"(no stack)"}
	}
	return names
}

type tally map[string]*Function

func (t tally) of(name string) *Function {
	if t[name] == nil {
		t[name] = &Function{Name: name}
	}
	return t[name]
}

func (t tally) ranked() (functions []Function) {
	for _, f := range t {
		if f.Flat != 0 || f.Cumulative != 0 {
			functions = append(functions, *f)
		}
	}
	abs := func(n int64) int64 { return max(n, -n) }
	slices.SortFunc(functions, func(a, b Function) int {
		return cmp.Or(cmp.Compare(abs(b.Flat), abs(a.Flat)), cmp.Compare(abs(b.Cumulative), abs(a.Cumulative)), cmp.Compare(a.Name, b.Name))
	})
	return functions
}

// findOutlier compares the flat values of each worker with those of all.
func findOutlier(all []Function, workers map[int]map[string]int64) (outlier *Outlier) {
	if len(workers) < 3 {
		return nil
	}
	furthest := 0.0
	for _, w := range slices.Sorted(maps.Keys(workers)) {
		candidate := Outlier{Worker: w}
		var distance, size, widest float64
		for _, f := range all {
			own := workers[w][f.Name]
			others := float64(f.Flat-own) / float64(len(workers)-1)
			gap := math.Abs(float64(own) - others)
			distance += gap
			size += math.Abs(float64(own)) + math.Abs(others)
			if gap > widest {
				widest, candidate.Function, candidate.Flat, candidate.Others = gap, f.Name, own, int64(others)
			}
		}
		if distance > furthest {
			candidate.Distance = distance / size
			furthest, outlier = distance, &candidate
		}
	}
	return outlier
}
