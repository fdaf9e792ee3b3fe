package cluster_test

import (
	"context"
	"errors"
	"iter"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/clustertest"
)

func TestMain(m *testing.M) {
	cluster.ServeIfWorker(square, shell, oddities, troubled, serve, train, blob)
	goleak.VerifyTestMain(m)
}

func newFake(t *testing.T, opts clustertest.Options) *clustertest.Backend {
	t.Helper()
	b := clustertest.New(opts)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func submit[I, O any](t *testing.T, b cluster.Backend, task *cluster.Task[I, O], inputs []I, opts cluster.Options) *cluster.Job[O] {
	t.Helper()
	job, err := cluster.Submit(t.Context(), b, task, inputs, opts)
	must(t, err)
	t.Cleanup(func() { must(t, job.Close()) })
	return job
}

func upTo(n int) []int {
	inputs := make([]int, n)
	for i := range inputs {
		inputs[i] = i
	}
	return inputs
}

// collect returns the values before the first error, and that error.
func collect[T any](seq iter.Seq2[T, error]) (values []T, err error) {
	for v, err := range seq {
		if err != nil {
			return values, err
		}
		values = append(values, v)
	}
	return values, nil
}

// checkSquares checks that a job completes with the square of each index.
func checkSquares(t *testing.T, job *cluster.Job[int]) {
	t.Helper()
	got, err := collect(job.Results(t.Context()))
	must(t, errors.Join(err, job.Wait(t.Context())))
	if len(got) != job.Len() {
		t.Fatalf("got %d results, want %d", len(got), job.Len())
	}
	for i, v := range got {
		if v != i*i {
			t.Fatalf("result %d is %d", i, v)
		}
	}
}

func progress(t *testing.T, h *cluster.Handle) cluster.Progress {
	t.Helper()
	p, err := h.Progress()
	must(t, err)
	return p
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// counter is a task that squares its input after a while, and counts how often each was begun.
type counter struct {
	*cluster.Task[int, int]
	begun []atomic.Int32
}

func newCounter(inputs int, takes time.Duration) *counter {
	c := &counter{begun: make([]atomic.Int32, inputs)}
	c.Task = cluster.NewTask("count", func(ctx context.Context, i int) (int, error) {
		c.begun[i].Add(1)
		return i * i, sleep(ctx, takes)
	})
	return c
}

// repeats returns how many runs there were beyond one for each input.
func (c *counter) repeats() (n int) {
	for i := range c.begun {
		n += max(int(c.begun[i].Load())-1, 0)
	}
	return n
}

func inputError(t *testing.T, err error) *cluster.InputError {
	t.Helper()
	failed, ok := errors.AsType[*cluster.InputError](err)
	if !ok {
		t.Fatalf("got %v, want an InputError", err)
	}
	return failed
}

func wantError(t *testing.T, err, target error, parts ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got the error %v, want %v with %q", err, target, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error %q does not say %q", err, part)
		}
	}
}
