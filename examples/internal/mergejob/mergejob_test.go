package mergejob_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/local"
	"github.com/millrace/millrace/merge"
)

const (
	mergerVariable = "MILLRACE_MERGEJOB_DIR"
	hangs          = -1
)

var reciprocal = cluster.NewTask("reciprocal", func(ctx context.Context, n int) (float64, error) {
	switch n {
	case 0:
		return 0, cluster.Permanent(errors.New("division by zero"))
	case hangs:
		<-ctx.Done()
	}
	return 1 / float64(n), nil
})

func TestMain(m *testing.M) {
	cluster.ServeIfWorker(reciprocal)
	if dir := os.Getenv(mergerVariable); dir != "" {
		combines, _ := strconv.Atoi(os.Args[1])
		total, err := mergeLater(context.Background(), dir, time.Millisecond, mortal(combines))
		fmt.Printf("%x %v", total, err)
		return
	}
	os.Exit(m.Run())
}

func add(a, b float64) (float64, error) { return a + b, nil }

// mortal returns an add that kills its process if it is called more than n times.
func mortal(n int) func(a, b float64) (float64, error) {
	calls := make(chan struct{}, n)
	return func(a, b float64) (float64, error) {
		select {
		case calls <- struct{}{}:
			time.Sleep(time.Millisecond)
		default:
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			time.Sleep(time.Hour)
		}
		return add(a, b)
	}
}

func mergeLater(ctx context.Context, dir string, every time.Duration, add func(a, b float64) (float64, error)) (float64, error) {
	job, err := cluster.OpenJob[float64](nil, dir)
	if err != nil {
		return 0, err
	}
	defer job.Close()
	return merge.Reduce(ctx, job, add, merge.Options{Checkpoint: dir + ".checkpoint", CheckpointEvery: every})
}

func submit(t *testing.T, inputs []int, opts cluster.Options) *cluster.Job[float64] {
	t.Helper()
	job, err := cluster.Submit(t.Context(), local.New(local.Options{}), reciprocal, inputs, opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = job.Close() })
	return job
}

func TestFinishedJobIsMergedByOtherProcessesThatGetKilled(t *testing.T) {
	var inputs []int
	var results []float64
	for n := 1; n <= 400; n++ {
		inputs, results = append(inputs, n), append(results, 1/float64(n))
	}
	want, _ := merge.Reduce(t.Context(), merge.Slice(results), add, merge.Options{})
	dir := filepath.Join(t.TempDir(), "job")
	job := submit(t, inputs, cluster.Options{Dir: dir})
	if live, err := merge.Reduce(t.Context(), job, add, merge.Options{}); live != want || err != nil {
		t.Errorf("merged as it ran: %x, %v; want %x", live, err, want)
	}
	if err := errors.Join(job.Wait(t.Context()), job.Close()); err != nil {
		t.Fatal(err)
	}

	// No merger lives long enough to do it all.
	merger := func() ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "150")
		cmd.Env = append(os.Environ(), mergerVariable+"="+dir, "GOMAXPROCS=2")
		return cmd.Output()
	}
	if out, err := merger(); err == nil {
		t.Fatalf("the first merger survived: %s", out)
	}
	other := submit(t, inputs, cluster.Options{})
	if _, err := merge.Reduce(t.Context(), other, add, merge.Options{Checkpoint: dir + ".checkpoint"}); !errors.Is(err, merge.ErrCheckpointMismatch) {
		t.Errorf("another job took the checkpoint: %v", err)
	}
	out, err := merger()
	for lives := 0; err != nil && lives < 20; lives++ {
		out, err = merger()
	}
	if string(out) != fmt.Sprintf("%x <nil>", want) {
		t.Errorf("got %s, %v; want %x", out, err, want)
	}
}

func TestInputThatTheJobGaveUpIsAFailedItem(t *testing.T) {
	job := submit(t, []int{1, 0, 2}, cluster.Options{OnError: cluster.Keep})
	_, err := merge.Reduce(t.Context(), job, add, merge.Options{Drop: 1})
	partial, _ := errors.AsType[*merge.PartialError](err)
	cause, _ := errors.AsType[*cluster.InputError](err)
	if partial == nil || partial.Value != 1.5 || !slices.Equal(partial.Covered, []merge.Span{{Start: 0, End: 1}, {Start: 2, End: 3}}) || cause == nil || cause.Index != 1 {
		t.Errorf("got %+v", err)
	}
}

func TestJobThatFailsIsNotMergedWhole(t *testing.T) {
	job := submit(t, []int{1, 0, 2}, cluster.Options{ChunkSize: 3})
	if total, err := merge.Reduce(t.Context(), job, add, merge.Options{Drop: 3}); !errors.Is(err, cluster.ErrFailed) || total != 0 {
		t.Errorf("got %v, %v", total, err)
	}
}

func TestStallNamesTheInputOfTheJob(t *testing.T) {
	job := submit(t, []int{1, hangs, 2}, cluster.Options{ChunkSize: 1})
	name, _ := job.Describe(1)
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	_, err := merge.Reduce(ctx, job, add, merge.Options{ProgressEvery: time.Millisecond, StallAfter: 10 * time.Millisecond, Progress: func(p merge.Progress) {
		if p.Stall != nil && p.Done == 1 {
			cancel(errors.New(p.Stall.String()))
		}
	}})
	if err == nil || !strings.Contains(err.Error(), "for "+name+" (input)") {
		t.Errorf("got %v, want %q", err, name)
	}
}
