package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace/millrace/profile"
)

const shown = 5 // functions

// A result is what is printed of one capture.
type result struct {
	Name    string           `json:"name"`
	Dir     string           `json:"dir"`
	Files   []profile.File   `json:"files"`
	Summary *profile.Summary `json:"summary,omitempty"`  // of a pprof kind, with its top functions alone
	PerfTop []string         `json:"perf_top,omitempty"` // lines of perf report, for worker 0
}

func summarise(ctx context.Context, c *profile.Capture) (r result, err error) {
	r = result{Name: c.Name, Dir: c.Dir(), Files: c.Files}
	switch first := c.Files[0]; {
	case len(c.Merged) > 0:
		if r.Summary, err = c.Summary(first.Kind); err == nil {
			r.Summary.Functions = r.Summary.Top(shown)
		}
	case first.Kind == "perf.data":
		r.PerfTop, err = perfTop(ctx, filepath.Join(r.Dir, first.Name()))
	}
	return r, err
}

func perfTop(ctx context.Context, path string) (top []string, _ error) {
	out, err := exec.CommandContext(ctx, "perf", "report", "--stdio", "--quiet", "--no-children", "-g", "none", "--sort", "comm,symbol", "-i", path).CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("perf report: %w: %s", err, out)
	}
	for line := range strings.Lines(string(out)) {
		if f := strings.Fields(line); len(f) > 0 && strings.HasSuffix(f[0], "%") && len(top) < shown {
			top = append(top, strings.Join(slices.DeleteFunc(f, func(s string) bool { return s == "-" }), " "))
		}
	}
	return top, nil
}

func (r result) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %d x %s in %s\n", r.Name, len(r.Files), r.Files[0].Kind, r.Dir)
	for _, line := range r.PerfTop {
		fmt.Fprintf(&text, "  worker 0: %s\n", line)
	}
	s := r.Summary
	if s == nil {
		return text.String()
	}
	fmt.Fprintf(&text, "%10s  total %s\n", s.Format(s.Total), s.Type)
	for _, f := range s.Functions {
		if f.Flat != 0 {
			fmt.Fprintf(&text, "%10s  %s\n", s.Format(f.Flat), f.Name)
		}
	}
	if o := s.Outlier; o != nil {
		fmt.Fprintf(&text, "  worker %d differs most, by %.0f%%: %s in %s, where the others have %s\n",
			o.Worker, 100*o.Distance, s.Format(o.Flat), o.Function, s.Format(o.Others))
	}
	return text.String()
}
