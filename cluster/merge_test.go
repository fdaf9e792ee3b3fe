package cluster_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
	"github.com/millrace/millrace/merge"
)

func add(a, b int) (int, error) { return a + b, nil }

func TestAJobIsAnInputOfMerge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := submit(t, newFake(t, clustertest.Options{}), square, upTo(100), cluster.Options{})
		if sum, err := merge.Reduce(t.Context(), job, add, merge.Options{}); err != nil || sum != 328350 {
			t.Errorf("got %d, %v", sum, err)
		}
		if tail, err := collect(job.From(t.Context(), 98)); err != nil || !slices.Equal(tail, []int{98 * 98, 99 * 99}) {
			t.Errorf("From gave %v, %v", tail, err)
		}
		if name, size := job.Describe(99); name != "input 99" || size != 3 {
			t.Errorf("Describe gave %q, %d", name, size)
		}
	})
}

func TestAnInputThatWasGivenUpIsAFailedItemUnlessItEndedTheJob(t *testing.T) {
	task := cluster.NewTask("not three", func(_ context.Context, i int) (int, error) {
		if i == 3 {
			return 0, cluster.Permanent(errors.New("planted"))
		}
		return i, nil
	})
	for _, onError := range []cluster.OnError{cluster.Stop, cluster.Drop, cluster.Keep} {
		synctest.Test(t, func(t *testing.T) {
			job := submit(t, newFake(t, clustertest.Options{}), task, upTo(6), cluster.Options{OnError: onError, Workers: 1})
			_, err := merge.Reduce(t.Context(), job, add, merge.Options{Drop: 5})
			if onError == cluster.Stop {
				wantError(t, err, cluster.ErrFailed)
			} else if partial, _ := errors.AsType[*merge.PartialError](err); inputError(t, err).Index != 3 || partial == nil || partial.Value != 12 {
				t.Errorf("under %v: %+v", onError, err)
			}
		})
	}
}

func TestAnOnlookerGoesOnWithTheMergeOfItsJobOnly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, c := newFake(t, clustertest.Options{}), newCounter(100, time.Minute)
		opts := merge.Options{Checkpoint: filepath.Join(t.TempDir(), "checkpoint")}
		job := submit(t, b, c.Task, upTo(100), cluster.Options{Dir: "job", Workers: 1})
		brief, cancel := context.WithTimeout(t.Context(), 60*time.Minute+30*time.Second)
		defer cancel()
		_, err := merge.Reduce(brief, job, add, opts)
		wantError(t, err, context.DeadlineExceeded)

		_, err = merge.Reduce(t.Context(), submit(t, b, square, upTo(100), cluster.Options{}), add, opts)
		wantError(t, err, merge.ErrCheckpointMismatch)
		onlooker, err := cluster.OpenJob[int](b, "job")
		must(t, err)
		var calls atomic.Int32
		sum, err := merge.Reduce(t.Context(), onlooker, func(a, b int) (int, error) {
			calls.Add(1)
			return a + b, nil
		}, opts)
		if err != nil || sum != 328350 || calls.Load() > 50 {
			t.Errorf("got %d after %d additions, error %v", sum, calls.Load(), err)
		}
	})
}

func TestAStalledMergeNamesTheInputOfTheJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task := cluster.NewTask("hours", func(ctx context.Context, h int) (int, error) { return h, sleep(ctx, time.Duration(h)*time.Hour) })
		job := submit(t, newFake(t, clustertest.Options{}), task, []int{0, 1, 0}, cluster.Options{})
		ctx, cancel := context.WithCancelCause(t.Context())
		defer cancel(nil)
		_, err := merge.Reduce(ctx, job, add, merge.Options{StallAfter: time.Minute, Progress: func(p merge.Progress) {
			if p.Stall != nil {
				cancel(errors.New(p.Stall.String()))
			}
		}})
		wantError(t, err, nil, "for input 1 (input)")
	})
}
