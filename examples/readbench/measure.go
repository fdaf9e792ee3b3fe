package main

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/millrace/millrace/examples/internal/dataset"
	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/vision"
)

const side = 224

var transforms = map[string]vision.Transform{"train": vision.Train(side), "eval": vision.Eval(side), "none": nil}

// A job is what to measure. It is plain data, so that it can go to a worker.
type job struct {
	Data            dataset.Spec
	Transform       string
	Float, Sheet    bool
	Epochs, Workers int
}

type progress func(format string, args ...any)

func (j job) formats() []string {
	if j.Data.Format == "" {
		return dataset.Formats
	}
	return []string{j.Data.Format}
}

func (j job) run(ctx context.Context, show progress) (out outcome, err error) {
	began := time.Now()
	data, err := dataset.Open(ctx, j.Data)
	if err != nil {
		return out, err
	}
	defer data.Close()
	for _, format := range j.formats() {
		var r result
		if format == data.Spec.Format {
			r, err = j.measure(ctx, data, began, show)
		} else {
			r, err = j.measureAs(ctx, data, format, show)
		}
		if err != nil {
			return out, err
		}
		out.Results = append(out.Results, r)
	}
	if j.Sheet {
		out.Sheet, err = j.drawSheet(ctx, data)
	}
	return out, err
}

// measureAs measures a copy of a folder in another format.
func (j job) measureAs(ctx context.Context, folder *dataset.Dataset, format string, show progress) (_ result, err error) {
	dir, err := os.MkdirTemp("", "readbench-")
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	show("converting to %s", format)
	spec, err := folder.Convert(ctx, format, filepath.Join(dir, format))
	if err != nil {
		return result{}, err
	}
	runtime.GC() // so that this format does not pay for the last one's garbage
	began := time.Now()
	data, err := dataset.Open(ctx, spec)
	if err != nil {
		return result{}, err
	}
	defer data.Close()
	return j.measure(ctx, data, began, show)
}

// measure runs the epochs over data, whose opening began at a time.
func (j job) measure(ctx context.Context, data *dataset.Dataset, began time.Time, show progress) (result, error) {
	opts := j.options()
	opts.Progress = func(p ingest.Progress) {
		show("%s: epoch %d of %d, %d batches", data.Spec.Format, p.Epoch+1, j.Epochs, p.Done)
	}
	if j.Transform == "none" {
		return runEpochs(ctx, j, data, ingest.Slices[vision.Image](), opts, began)
	}
	var pixels vision.Options
	if j.Float {
		pixels.Normalize = vision.ImageNet()
	}
	return runEpochs(ctx, j, data, vision.Batches(transforms[j.Transform], pixels), opts, began)
}

func (j job) options() ingest.Options {
	return ingest.Options{BatchSize: 32, Shuffle: j.Transform != "none", Workers: j.Workers}
}

func runEpochs[B any](ctx context.Context, j job, data *dataset.Dataset, batcher ingest.Batcher[vision.Image, B], opts ingest.Options, began time.Time) (result, error) {
	r := result{Format: data.Spec.Format, Transform: j.Transform, Float: j.Float}
	loader, err := dataset.NewLoader(data, batcher, opts)
	if err != nil {
		return r, err
	}
	for epoch := range j.Epochs {
		for batch, err := range loader.Epoch(ctx, epoch) {
			if err != nil {
				return r, err
			}
			if r.FirstBatch == 0 {
				r.FirstBatch = time.Since(began).Seconds()
			}
			batch.Release()
		}
		stats := loader.Stats()
		r.Rows, r.Epochs = stats.Records, append(r.Epochs, stats)
		r.Rates = append(r.Rates, math.Round(stats.RecordsPerSecond()*10)/10)
	}
	return r, nil
}
