package selfsoak_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/local"
	"github.com/millrace/millrace/examples/internal/dataset"
	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/remote"
	"github.com/millrace/millrace/ingest/vision"
	"github.com/millrace/millrace/merge"
	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/soak"
	"github.com/millrace/millrace/soak/soaktest"
)

var duration = flag.Duration("soak", 0, "soak for this long; without it, two rounds only check their results")

const photos = 96

// double's process is killed the first time that it meets a negative number.
var double = cluster.NewTask("double", func(ctx context.Context, n int) (int, error) {
	if n < 0 && cluster.Self(ctx).Attempt == 1 {
		err := syscall.Kill(os.Getpid(), syscall.SIGKILL)
		return 0, errors.Join(err, errors.New("still alive"))
	}
	return 2 * n, nil
})

func TestMain(m *testing.M) {
	cluster.ServeIfWorker(double)
	os.Exit(m.Run())
}

// A library is what lasts through the soak, as it would in a long-lived program.
type library struct {
	*rand.Rand
	scratch string
	data    []dataset.Spec
	remote  *remote.Loader[*vision.Batch]
	backend cluster.Backend
	session *profile.Session
}

func TestNothingGrowsThroughKillsAndCancellations(t *testing.T) {
	l := newLibrary(t)
	round := func(ctx context.Context, i int) error {
		return errors.Join(l.ingest(ctx, i), l.receive(ctx, i), l.runJobs(ctx), l.capture(ctx), l.sort(ctx))
	}
	if *duration > 0 {
		soaktest.Run(t, round, soak.Options{Duration: *duration, Dirs: []string{l.scratch}})
		return
	}
	for i := range 2 {
		if err := round(t.Context(), i); err != nil {
			t.Fatal(err)
		}
	}
}

func newLibrary(t *testing.T) *library {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, dir := t.Context(), t.TempDir()
	l := &library{Rand: rand.New(rand.NewPCG(1, 2)), scratch: t.TempDir(), backend: local.New(local.Options{})}
	t.Setenv("TMPDIR", l.scratch)

	check(os.CopyFS(filepath.Join(dir, "photos"), ingesttest.Photos(photos, 4, 1)))
	folder, err := dataset.Open(ctx, dataset.Spec{Path: filepath.Join(dir, "photos")})
	check(err)
	for _, format := range dataset.Formats {
		spec, err := folder.Convert(ctx, format, filepath.Join(dir, format))
		check(err)
		l.data = append(l.data, spec)
	}

	served, err := newLoader(folder)
	check(err)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	check(err)
	secret := []byte("a secret for one test")
	var server sync.WaitGroup
	t.Cleanup(server.Wait)
	server.Go(func() {
		if err := remote.Serve(ctx, listener, secret, []*ingest.Loader[*vision.Batch]{served}, remote.ServeOptions{}); err != nil {
			t.Error(err)
		}
	})
	l.remote, err = remote.Dial[*vision.Batch](ctx, listener.Addr().String(), secret, remote.Options{})
	check(err)

	profiles := profile.Path(filepath.Join(l.scratch, "profiles"))
	for worker, recorder := range []profile.Recorder{profile.CPU(), profile.Goroutines()} {
		agent, err := profile.Start(context.WithoutCancel(ctx), profiles, worker, recorder)
		check(err)
		t.Cleanup(func() { check(agent.Close()) })
	}
	l.session, err = profile.Open(ctx, profiles, profile.Options{Workers: 2})
	check(err)
	t.Cleanup(func() { check(l.session.Close()) })
	return l
}

func newLoader(data *dataset.Dataset, resume ...ingest.State) (*ingest.Loader[*vision.Batch], error) {
	return dataset.NewLoader(data, vision.Batches(vision.Train(64), vision.Options{}), ingest.Options{BatchSize: 8, Shuffle: true, Resume: resume})
}

// ingest cancels an epoch of each format at random, and finishes it with a new loader.
func (l *library) ingest(ctx context.Context, epoch int) error {
	for _, spec := range l.data {
		data, err := dataset.Open(ctx, spec)
		if err != nil {
			return err
		}
		var resume []ingest.State
		seen := 0
		for _, stopAt := range []int{l.IntN(photos - 8), photos + 1} {
			loader, err := newLoader(data, resume...)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithCancel(ctx)
			for batch, failure := range loader.Epoch(ctx, epoch) {
				if seen += batch.Len; seen >= stopAt {
					cancel()
				}
				err = unlessCancelled(failure)
			}
			cancel()
			if err != nil {
				return err
			}
			resume = []ingest.State{loader.State()}
		}
		if err := errors.Join(data.Close(), expect(spec.Format+" photos", seen, photos)); err != nil {
			return err
		}
	}
	return nil
}

// receive breaks off an epoch from another node, and reads it again whole.
func (l *library) receive(ctx context.Context, epoch int) error {
	for range l.remote.Epoch(ctx, epoch) {
		break
	}
	seen := 0
	for batch, err := range l.remote.Epoch(ctx, epoch) {
		if err != nil {
			return err
		}
		seen += batch.Len
		batch.Release()
	}
	return expect("remote photos", seen, photos)
}

// runJobs cancels one job, and merges another whose worker is killed.
func (l *library) runJobs(ctx context.Context) error {
	inputs := slices.Repeat([]int{1}, 200)
	inputs[l.IntN(len(inputs))] = -1
	opts := cluster.Options{Retry: cluster.Retry{Backoff: time.Millisecond}}
	cancelled, err := cluster.Submit(ctx, l.backend, double, inputs, opts)
	if err != nil {
		return err
	}
	time.Sleep(time.Duration(l.IntN(20)) * time.Millisecond)
	if err := cancelled.Close(); err != nil {
		return err
	}
	job, err := cluster.Submit(ctx, l.backend, double, inputs, opts)
	if err != nil {
		return err
	}
	sum, err := merge.Reduce(ctx, job, func(a, b int) (int, error) { return a + b, nil }, merge.Options{})
	return errors.Join(err, job.Close(), expect("the job's sum", sum, 2*(len(inputs)-2)))
}

// capture takes one capture, and cancels another while it records.
func (l *library) capture(ctx context.Context) error {
	for _, cancelled := range []bool{false, true} {
		ctx, cancel := context.WithCancel(ctx)
		capture, err := l.session.Capture(ctx, "round", func(ctx context.Context) error {
			if cancelled {
				cancel()
			}
			return ctx.Err()
		})
		cancel()
		if err := unlessCancelled(err); err != nil || capture == nil {
			return cmp.Or(err, context.Canceled)
		}
		if err := errors.Join(os.RemoveAll(capture.Dir()), expect("profiles", len(capture.Files), 2)); err != nil {
			return err
		}
	}
	return nil
}

// sort merges chunks that have to spill: once to the end, and once until it is cancelled.
func (l *library) sort(ctx context.Context) error {
	const chunks, each = 64, 4096
	input := make([][]int, chunks)
	for i := range chunks * each {
		input[i%chunks] = append(input[i%chunks], i)
	}
	for _, stopAt := range []int{chunks * each, l.IntN(chunks * each)} {
		ctx, cancel := context.WithCancel(ctx)
		next := 0
		var err error
		for n, failure := range merge.Sorted(ctx, merge.Seq(slices.Values(input)), cmp.Compare[int], merge.Options{Budget: 1 << 20}) {
			if err = unlessCancelled(failure); failure == nil && n == next {
				next++
			}
			if next == stopAt+1 {
				cancel()
			}
		}
		cancel()
		if err := errors.Join(err, expect("values in order", min(next, stopAt), stopAt)); err != nil {
			return err
		}
	}
	return nil
}

func unlessCancelled(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func expect(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("%s: %d, want %d", what, got, want)
	}
	return nil
}
