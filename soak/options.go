package soak

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"
)

// Options configure a run. With neither Iterations nor Duration, it lasts until
// its context ends, or until the watched process does.
type Options struct {
	// Name names the subject in the report and its journal. The default is the program's name.
	Name string
	// Iterations and Duration end the run at whichever comes first. An iteration
	// that is under way at the end of Duration may finish. Both count what a journal holds.
	Iterations int
	Duration   time.Duration
	// Every is the mean time between samples. The default gives about 400 samples
	// a run, and at least one a second. A probe that takes long is sampled less often.
	Every time.Duration

	// Dirs are folders or files whose size is watched, and whose disks are guarded.
	Dirs []string
	// Probes are sampled beside the built-in ones, or with OnlyProbes in their place.
	Probes     []Probe
	OnlyProbes bool
	// ExcludeChildren leaves out child processes, as a driver does whose workers soak themselves.
	ExcludeChildren bool
	// Skip lists metrics, by name or kind, that are not measured.
	Skip []string
	// Limits replaces the limits of metrics, by name or kind. A zero field keeps its default.
	Limits map[string]Limits

	// IterationTimeout ends the run, with a dump of all goroutines, if an iteration
	// takes longer. The default is 10 minutes or 20 times the longest so far; for the
	// first iteration it is an hour or Duration, and for an only one there is none.
	IterationTimeout time.Duration
	// ProbeTimeout bounds each call of a probe. The default is a minute.
	ProbeTimeout time.Duration

	// JournalDir is a folder, which subjects of different names can share, for the
	// journal. A run that finds its journal unfinished goes on with it.
	JournalDir string
	// AfterOOM says that the process which last wrote the journal was killed for
	// using too much memory, which fails the run. A kill by this machine's kernel
	// is noticed without it; one by a scheduler, or on another machine, may not be.
	AfterOOM bool

	// OnFailure is called once if the run fails, with the reason. After a limit or a
	// hang that is at once, while the subject still runs: the time to dump a flight recorder.
	OnFailure func(error)
	// Progress is called about once a sample, and must be quick.
	Progress func(Progress)
	Logger   *slog.Logger
}

// Progress says how far a run has come, earlier starts included.
type Progress struct {
	Elapsed time.Duration
	Done    int // iterations that have finished
	Total   int // [Options.Iterations], or -1 if the run has no such end
	Samples int
	// Latest is the last value of each metric that has one.
	Latest map[string]float64
}

// String returns a line such as "1m30s, 12 of 50 iterations, 96 samples".
func (p Progress) String() string {
	text := p.Elapsed.Round(time.Second).String()
	if p.Total >= 0 {
		text += fmt.Sprintf(", %d of %d iterations", p.Done, p.Total)
	} else if p.Done > 0 {
		text += fmt.Sprintf(", %d iterations", p.Done)
	}
	return fmt.Sprintf("%s, %d samples", text, p.Samples)
}

func (o Options) validate(iterates bool) error {
	for _, field := range []struct {
		name  string
		value time.Duration
	}{
		{"Iterations", time.Duration(o.Iterations)},
		{"Duration", o.Duration},
		{"Every", o.Every},
		{"IterationTimeout", o.IterationTimeout},
		{"ProbeTimeout", o.ProbeTimeout},
	} {
		if field.value < 0 {
			return fmt.Errorf("soak: Options.%s is negative", field.name)
		}
	}
	switch {
	case o.Iterations > 0 && !iterates:
		return errors.New("soak: Options.Iterations is set, but a watched process has no iterations: set Options.Duration")
	case slices.Contains(o.Probes, nil):
		return fmt.Errorf("soak: Options.Probes[%d] is nil", slices.Index(o.Probes, nil))
	case slices.Contains(o.Dirs, ""):
		return fmt.Errorf("soak: Options.Dirs[%d] is empty", slices.Index(o.Dirs, ""))
	}
	return nil
}

// builtinKinds may be named in Skip and Limits even where they are not measured.
var builtinKinds = []string{
	"heap", "goroutines", "iteration_time", "cpu_time", "cpu_wait", "rss", "pss", "threads", "processes", "descriptors",
	"deleted_bytes", "dir_bytes", "dir_files", "disk_free", "working_set", "memory_available", "gpu_memory", "gpu_free",
}

// configure applies Skip and Limits, and returns the metrics that remain.
func (o Options) configure(metrics []Metric) ([]Metric, error) {
	known := map[string]bool{}
	var kept []Metric
	for i, m := range metrics {
		if m.Name == "" || slices.ContainsFunc(metrics[:i], func(other Metric) bool { return other.Name == m.Name }) {
			return nil, fmt.Errorf("each metric of Options.Probes needs a name of its own, and %q is not one", m.Name)
		}
		known[m.Name], known[m.Kind()] = true, true
		m.Limits = m.overlay(o.Limits[m.Kind()]).overlay(o.Limits[m.Name])
		if sum := m.MinGrowth + m.MinShare + m.Max + m.MaxPerHour + m.Reserve; math.IsNaN(sum) || math.IsInf(sum, 0) {
			return nil, fmt.Errorf("a limit of %s in Options.Limits or Options.Probes is not a finite number; zero means none", m.Name)
		}
		if !slices.Contains(o.Skip, m.Name) && !slices.Contains(o.Skip, m.Kind()) {
			kept = append(kept, m)
		}
	}
	check := func(field string, names []string) error {
		for _, name := range names {
			if !known[name] && !slices.Contains(builtinKinds, name) {
				return fmt.Errorf("%q in Options.%s is no metric; there are %q", name, field, slices.Sorted(maps.Keys(known)))
			}
		}
		return nil
	}
	return kept, cmp.Or(check("Skip", o.Skip), check("Limits", slices.Sorted(maps.Keys(o.Limits))))
}
