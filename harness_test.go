package millrace_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/merge"
	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/profile/profiletest"
	"github.com/millrace/millrace/soak"
	"github.com/millrace/millrace/soak/soaktest"
)

const ranks, epochs = 2, 50

// A harness adds up a dataset for many epochs, on several ranks, under a soak and a profiler.
type harness struct {
	data     ingest.Source[int]
	profiles profile.Dir
	leaks    [ranks]float64 // bytes an hour
}

type checkpoint struct {
	Place []ingest.State // empty at first
	Sum   int
}

type outcome struct {
	Sum    int
	Report soak.Report
}

// train is one rank's task. It saves a checkpoint after each batch, and goes on from the last.
func (h harness) train(ctx context.Context, rank int) (outcome, error) {
	self := cluster.Self(ctx)
	var at checkpoint
	saved, err := self.Load("checkpoint")
	if saved != nil {
		err = json.Unmarshal(saved, &at)
	}
	if err != nil {
		return outcome{}, err
	}
	loader, err := ingest.NewLoader(h.data, ingest.Slices[int](), ingest.Options{
		BatchSize: 2, Shuffle: true, Rank: rank, Ranks: ranks, Resume: at.Place,
	})
	if err != nil {
		return outcome{}, err
	}

	cpu := new(profiletest.Recorder)
	agent, err := profile.Start(ctx, h.profiles, self.Rank, cpu)
	if err != nil {
		return outcome{}, err
	}
	defer agent.Close()
	if _, err := agent.Await(ctx); err != nil {
		return outcome{}, err
	}

	heap := &soaktest.Script{
		Metric: soak.Metric{Name: "heap", Unit: soak.Bytes},
		Parts:  map[string]soaktest.Curve{"model": soaktest.Level(1 << 30), "cache": soaktest.Leak(h.leaks[rank])},
	}
	first := loader.State().Epoch()
	report, err := soak.Run(ctx, func(ctx context.Context, i int) error {
		for batch, err := range loader.Epoch(ctx, first+i) {
			if err != nil {
				return err
			}
			time.Sleep(time.Second)
			cpu.Spend("step", time.Second)
			for _, n := range batch.Data {
				at.Sum += n
			}
			at.Place = []ingest.State{loader.State()}
			saved, err := json.Marshal(at)
			if err == nil {
				err = self.Save("checkpoint", saved)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}, soak.Options{Name: fmt.Sprint("rank ", rank), Iterations: epochs - first, Probes: []soak.Probe{heap}, OnlyProbes: true})
	if errors.Is(err, soak.ErrFailed) {
		err = nil // a verdict is a result: as an error it would be tried again
	}
	return outcome{at.Sum, report}, err
}

func combine(a, b outcome) (outcome, error) {
	return outcome{a.Sum + b.Sum, soak.Merge(a.Report, b.Report)}, nil
}

func TestAHarnessOfAllFivePackagesSurvivesAPreemption(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		h := harness{
			data:     ingesttest.Memory([]int{1, 2, 3, 4, 5}, []int{6, 7, 8, 9, 10, 11, 12}),
			profiles: profiletest.NewDir(),
			leaks:    [ranks]float64{1: 8 << 30},
		}
		backend := clustertest.New(clustertest.Options{Script: []clustertest.Fault{
			{At: 40500 * time.Millisecond, Kind: clustertest.Preempt, Rank: 1}, // in mid-epoch
		}})
		defer backend.Close()
		job, err := cluster.Submit(ctx, backend, cluster.NewTask("train", h.train), []int{0, 1}, cluster.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer job.Close()
		session, err := profile.Open(ctx, h.profiles, profile.Options{Workers: ranks})
		if err != nil {
			t.Fatal(err)
		}
		defer session.Close()

		var total outcome
		capture, err := session.Capture(ctx, "train", func(ctx context.Context) (err error) {
			total, err = merge.Reduce(ctx, job, combine, merge.Options{})
			return err
		})

		// The capture owns up to the worker that restarted, and has all of the other's 150 steps.
		if lost, ok := errors.AsType[*profile.WorkerError](err); !ok || lost.Worker != 1 || !errors.Is(err, profile.ErrLost) || capture.Error != "" {
			t.Fatalf("the capture's error is %v", err)
		}
		if s, err := capture.Summary("cpu.pprof"); err != nil || s.Top(1)[0].Name != "step" || time.Duration(s.Total) <= 150*time.Second {
			t.Errorf("the profile is %+v, %v", s, err)
		}
		if p, err := job.Progress(); err != nil || p.Outcome != cluster.Complete || p.Preemptions != 1 || p.Failures != 0 {
			t.Errorf("the job is at %v, %v", p, err)
		}
		if want := epochs * 78; total.Sum != want {
			t.Errorf("the sum is %d, not %d: records were lost or repeated", total.Sum, want)
		}
		clean, leaky := total.Report.Subjects[0], total.Report.Subjects[1]
		heap, _ := leaky.Lookup("heap")
		if clean.Verdict().Failed() || heap.Finding.Verdict != soak.Growing || heap.Causes[0].Name != "cache" {
			t.Errorf("only the cache of rank 1 leaks, but:\n%v", total.Report)
		}
	})
}
