package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/soak"
)

// A result is what is printed at the end.
type result struct {
	Verdict soak.Verdict   `json:"verdict"`
	Members []cluster.Peer `json:"members"`
	Images  int64          `json:"images"`
	// Rate is that of all trainers together, in their last epoch.
	Rate       float64 `json:"images_per_second"`
	Bottleneck string  `json:"bottleneck,omitempty"` // of the last trainer
	Report     string  `json:"report"`
	Profiles   string  `json:"profiles,omitempty"`

	cpu *profile.Summary
}

func (r *result) count(trainer outcome) {
	r.Images += trainer.Images
	r.Rate += trainer.Last.RecordsPerSecond()
	r.Bottleneck = trainer.Last.Bottleneck()
}

func (r *result) print(env *cli.Env, report soak.Report, out string) error {
	r.Verdict, r.Report = report.Verdict(), filepath.Join(out, "report.json")
	var text strings.Builder
	fmt.Fprintln(&text, report)
	if r.Images > 0 {
		fmt.Fprintf(&text, "%d images; %.0f a second in the last epoch; %s\n", r.Images, r.Rate, r.Bottleneck)
	}
	if r.cpu != nil {
		fmt.Fprintf(&text, "Profiles: %s\n", r.Profiles)
		for _, f := range r.cpu.Top(5) {
			fmt.Fprintf(&text, "%10s  %s\n", r.cpu.Format(f.Flat), f.Name)
		}
	}
	return env.Result(r, "%sReport: %s\n", &text, filepath.Join(out, "report.html"))
}
