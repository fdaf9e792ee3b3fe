package soak_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/millrace/millrace/soak"
)

func prefetch(ctx context.Context) { <-ctx.Done() }

func ExampleRun() {
	ctx := context.Background()
	train := func(ctx context.Context, _ int) error {
		go prefetch(ctx) // and never stops it
		return nil
	}

	report, err := soak.Run(ctx, train, soak.Options{Name: "trainer", Iterations: 50})
	if errors.Is(err, soak.ErrFailed) {
		series, _ := report.Subjects[0].Lookup("goroutines")
		fmt.Printf("%s by %.0f an epoch, in %s\n",
			series.Finding.Verdict, series.Finding.Trend.PerIteration.Value, strings.Fields(series.Causes[0].Name)[0])
	}
	// Output: growing by 1 an epoch, in soak_test.prefetch
}

func ExampleGauge() {
	var queued atomic.Int64
	queue := soak.Gauge(soak.Metric{Name: "queue"}, func() float64 { return float64(queued.Load()) })
	opts := soak.Options{
		Iterations: 100,
		Probes:     []soak.Probe{queue},
		Limits: map[string]soak.Limits{
			"queue":     {Max: 500},
			"dir_bytes": {MaxPerHour: 100 << 20},
		},
	}

	report, _ := soak.Run(context.Background(), func(context.Context, int) error {
		queued.Add(10)
		return nil
	}, opts)
	fmt.Println(report.Verdict(), "after", report.Subjects[0].Iterations, "iterations")
	// Output: over-limit after 51 iterations
}

func ExampleJudge() {
	var file bytes.Buffer
	fmt.Fprintln(&file, "minutes,rss")
	for minute := range 60 {
		fmt.Fprintf(&file, "%d,%d MiB\n", minute, 500+2*minute)
	}
	series, err := soak.ReadCSV(&file)
	if err != nil {
		panic(err)
	}
	finding := soak.Judge(series)
	fmt.Printf("%s by %.0f MiB an hour\n", finding.Verdict, finding.Trend.PerHour.Value/(1<<20))
	// Output: growing by 120 MiB an hour
}

func ExampleMerge() {
	worker := func(name string, verdict soak.Verdict) soak.Report {
		heap := soak.Series{Metric: soak.Metric{Name: "heap"}, Finding: soak.Finding{Verdict: verdict, Reason: "is " + string(verdict)}}
		return soak.Report{Subjects: []soak.Subject{{Name: name, Series: []soak.Series{heap}}}}
	}
	all := soak.Merge(worker("worker 0", soak.Plateau), worker("worker 1", soak.Growing))
	fmt.Println(all.Err())
	// Output: soak: failed: worker 1: heap is growing
}
