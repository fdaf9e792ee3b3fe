package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/millrace/millrace/ingest"
)

// An outcome is all that a job gives.
type outcome struct {
	Results []result
	Sheet   []byte
	// Unreadable is why a worker could not measure. It is no failure of the task,
	// which another attempt would not mend.
	Unreadable string
}

// A result is the measurement of one format.
type result struct {
	Format     string             `json:"format"`
	Transform  string             `json:"transform"`
	Float      bool               `json:"float"`
	Rows       int64              `json:"rows"`
	Rates      []float64          `json:"rows_per_second"`     // one for each epoch
	FirstBatch float64            `json:"first_batch_seconds"` // from before the dataset is opened
	Epochs     []ingest.Stats     `json:"epochs"`
	Baseline   *ingest.Comparison `json:"baseline,omitempty"`
}

// A document is the -json output: one result, or a list of them.
type document struct {
	Version int `json:"version"`
	*result
	Formats []result `json:"formats,omitempty"`
}

const documentVersion = 1

func (o outcome) json() document {
	if len(o.Results) == 1 {
		return document{Version: documentVersion, result: &o.Results[0]}
	}
	return document{Version: documentVersion, Formats: o.Results}
}

// readBaseline returns the epochs, by format, that j is to be compared with.
func readBaseline(file string, j job) (map[string][]ingest.Stats, error) {
	if file == "" {
		return nil, nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	doc := document{result: new(result)}
	err = json.Unmarshal(data, &doc)
	if doc.Version > documentVersion {
		return nil, fmt.Errorf("%s has format version %d, from a newer readbench", file, doc.Version)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not the -json output of readbench: %w", file, err)
	}
	results := slices.Concat(doc.Formats, []result{*doc.result})
	baseline := map[string][]ingest.Stats{}
	for _, format := range j.formats() {
		// A peer's output names no format, and serves as a baseline too.
		i := slices.IndexFunc(results, func(r result) bool {
			return cmp.Or(r.Format, format) == format && cmp.Or(r.Transform, j.Transform) == j.Transform && r.Float == j.Float &&
				len(r.Rates) > 0 && slices.Min(r.Rates) > 0
		})
		if i < 0 {
			return nil, fmt.Errorf("%s has no rows_per_second for -format %s -transform %s -float=%t", file, format, j.Transform, j.Float)
		}
		for _, rate := range results[i].Rates {
			baseline[format] = append(baseline[format], ingest.Stats{Records: int64(1000 * rate), Elapsed: 1000 * time.Second})
		}
	}
	return baseline, nil
}

// compare notes in each result how it stands to the baseline, if there is one.
func (o outcome) compare(baseline map[string][]ingest.Stats) error {
	var errs []error
	for i, r := range o.Results {
		if epochs, ok := baseline[r.Format]; ok {
			comparison, err := ingest.Compare(epochs, r.Epochs)
			o.Results[i].Baseline = &comparison
			if err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", r.Format, err))
			}
		}
	}
	return errors.Join(errs...)
}

func (o outcome) text() string {
	var b strings.Builder
	if len(o.Results) == 1 {
		for _, stats := range o.Results[0].Epochs {
			fmt.Fprintln(&b, stats)
		}
		b.WriteString("\n")
	}
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "format\trecords\tfirst batch\trecords/s in each epoch\tbottleneck")
	for _, r := range o.Results {
		bottleneck, _, _ := strings.Cut(r.Epochs[len(r.Epochs)-1].Bottleneck(), ":")
		fmt.Fprintf(table, "%s\t%d\t%.3f s\t%s\t%s", r.Format, r.Rows, r.FirstBatch, strings.Trim(fmt.Sprintf("%.0f", r.Rates), "[]"), bottleneck)
		if r.Baseline != nil {
			fmt.Fprintf(table, "\tbeside the baseline: %v", r.Baseline)
		}
		fmt.Fprintln(table)
	}
	_ = table.Flush() // a strings.Builder does not fail
	return b.String()
}

// benchmarks names the first epoch apart, since later ones have the seek index.
func (o outcome) benchmarks() string {
	var b strings.Builder
	for _, r := range o.Results {
		epoch := "first"
		for _, stats := range r.Epochs {
			fmt.Fprintln(&b, stats.Benchmark(fmt.Sprintf("format=%s/transform=%s/float=%t/epoch=%s", r.Format, r.Transform, r.Float, epoch)))
			epoch = "later"
		}
	}
	return b.String()
}
