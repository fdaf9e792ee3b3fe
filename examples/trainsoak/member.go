package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/examples/internal/dataset"
	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/vision"
	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/soak"
)

// An outcome is a member's result. A failed verdict is in its report, and is not
// the task's error, so that nothing retries it.
type outcome struct {
	Report soak.Report  `json:",omitzero"`
	Images int64        // that a trainer received, in all epochs
	Last   ingest.Stats // of its last epoch
}

// A member is what trainers and loaders have in common.
type member struct {
	plan
	*cluster.Worker
	scratch string // a folder of its own, which is watched
	opts    soak.Options
	agent   *profile.Agent // with -profile
}

// asMember returns a task that runs f as a member, recorded if the plan says so.
func asMember(f func(context.Context, *member) (outcome, error)) func(context.Context, plan) (outcome, error) {
	return func(ctx context.Context, p plan) (_ outcome, err error) {
		m := &member{plan: p, Worker: cluster.Self(ctx)}
		name := fmt.Sprint(m.Role, " ", m.Rank)
		m.scratch = p.work("scratch", name)
		m.opts = soak.Options{Name: name, Dirs: []string{m.scratch}, JournalDir: p.work("journals")}
		if err := os.MkdirAll(m.scratch, 0o777); err != nil {
			return outcome{}, err
		}
		if !p.Profile {
			return f(ctx, m)
		}

		// A server's context ends with the work, and its profile is whole all the same.
		if m.agent, err = profile.Start(context.WithoutCancel(ctx), p.profiles(), m.Input, profile.CPU(), profile.Heap()); err != nil {
			return outcome{}, err
		}
		defer func() { err = errors.Join(err, m.agent.Close()) }()
		// The window is short so that it is full long before the soak's second half.
		flight, err := profile.StartFlight(profile.FlightOptions{Window: time.Second, Budget: 1 << 20})
		if err != nil {
			return outcome{}, err
		}
		defer flight.Close()
		m.opts.OnFailure = func(error) {
			if _, err := flight.Dump(p.profiles(), name+" failed"); err != nil {
				fmt.Fprintln(m.Log(), err)
			}
		}
		return f(ctx, m)
	}
}

func (p plan) profiles() profile.Dir { return profile.Path(filepath.Join(p.Out, "profiles")) }

// newLoader returns the loader of a trainer's share, whichever process runs it.
func (p plan) newLoader(data *dataset.Dataset, rank int) (*ingest.Loader[*vision.Batch], error) {
	batcher := vision.Batches(vision.Train(224), vision.Options{})
	return dataset.NewLoader(data, batcher, ingest.Options{BatchSize: 32, Shuffle: true, Seed: 1, Rank: rank, Ranks: p.Trainers})
}

// judged drops the error that only repeats a report's verdict.
func judged(report soak.Report, err error) (soak.Report, error) {
	if errors.Is(err, soak.ErrFailed) {
		err = nil
	}
	return report, err
}
