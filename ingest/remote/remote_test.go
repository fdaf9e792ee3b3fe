package remote_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/remote"
)

func TestEachRankGetsWhatALocalLoaderGives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := words().BadRecord(1, 7, errors.New("smudged"))
		options := func(rank int) ingest.Options {
			return ingest.Options{Rank: rank, Ranks: 3, Drop: ingest.Drop{Count: 1}}
		}
		n := new(network)
		serve(t, n.listen(), wordLoader(src, options(2)), wordLoader(src, options(0)), wordLoader(src, options(1)))
		var consumers sync.WaitGroup
		for rank := range 3 {
			far, near := dial[[]string](t, n, remote.Options{Rank: rank}), wordLoader(src, options(rank))
			consumers.Go(func() {
				for _, stop := range []int{-1, 3, -1} {
					if !reflect.DeepEqual(far.State(), near.State()) {
						t.Errorf("rank %d: the states differ", rank)
					}
					sameBatches(t, must(collect(far.Epoch(t.Context(), stop+1), stop)), must(collect(near.Epoch(t.Context(), stop+1), stop)))
					want := near.Stats()
					if want.CPUs /= 3; far.Stats() != want {
						t.Errorf("rank %d: stats are %+v, want %+v", rank, far.Stats(), want)
					}
				}
			})
		}
		consumers.Wait()
	})
}

func TestBatchesCanBeCountedInMidEpoch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := new(network)
		serve(t, n.listen(), wordLoader(words(), ingest.Options{Ranks: 3}))
		far := dial[[]string](t, n, remote.Options{})
		var promised int64
		for _, err := range far.Epoch(t.Context(), 0) {
			if err != nil {
				t.Fatal(err)
			}
			if promised == 0 {
				promised = must(far.Batches(t.Context()))
			}
		}
		if got := far.Stats().Batches; got != 34 || promised != 34 || n.dials.Load() != 3 {
			t.Errorf("got %d batches of %d, over %d connections", got, promised, n.dials.Load())
		}
	})
}

func TestResumesFromLocalStatesOfOtherRanks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var states []ingest.State
		for rank := range 2 {
			before := wordLoader(words(), ingest.Options{Rank: rank, Ranks: 2})
			must(collect(before.Epoch(t.Context(), 0), 5+rank))
			states = append(states, before.State())
		}
		want := must(collect(wordLoader(words(), ingest.Options{Resume: states}).Epoch(t.Context(), 0), -1))

		n := new(network)
		serve(t, n.listen(), wordLoader(words(), ingest.Options{}))
		first := dial[[]string](t, n, remote.Options{Resume: states})
		got := must(collect(first.Epoch(t.Context(), 0), 20))
		second := dial[[]string](t, n, remote.Options{Resume: []ingest.State{first.State()}})
		sameBatches(t, append(got, must(collect(second.Epoch(t.Context(), 0), -1))...), want)

		if _, err := collect(first.Epoch(t.Context(), 1), -1); err == nil || !strings.Contains(err.Error(), "another consumer") {
			t.Errorf("the consumer that was replaced got %v", err)
		}
	})
}

// cutConn fails once so many bytes have been read from it.
type cutConn struct {
	net.Conn
	left int
}

func (c *cutConn) Read(p []byte) (int, error) {
	if c.left == 0 {
		return 0, errors.New("cut")
	}
	n, err := c.Conn.Read(p[:min(len(p), c.left)])
	c.left -= n
	return n, err
}

func TestCutConnectionsChangeNothing(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			n := &network{meddle: func(conn net.Conn) net.Conn { return &cutConn{conn, r.IntN(30_000)} }}
			serve(t, n.listen(), wordLoader(words(), ingest.Options{Seed: seed}))
			far, near := dial[[]string](t, n, remote.Options{}), wordLoader(words(), ingest.Options{Seed: seed})
			sameBatches(t, must(collect(far.Epoch(t.Context(), 0), -1)), must(collect(near.Epoch(t.Context(), 0), -1)))
			if got, want := far.Stats(), near.Stats(); got.Records != want.Records || got.Bytes != want.Bytes || n.dials.Load() < 5 {
				t.Errorf("after %d connections, stats are %+v, want %+v", n.dials.Load(), got, want)
			}
		})
	}
}

func TestWaitsForAServerToStartAndToComeBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := new(network)
		var life sync.WaitGroup
		life.Go(func() {
			for range 3 {
				time.Sleep(time.Minute)
				stop := serve(t, n.listen(), wordLoader(words(), ingest.Options{}))
				time.Sleep(10 * time.Second)
				stop()
			}
			serve(t, n.listen(), wordLoader(words(), ingest.Options{}))
		})
		var got [][]string
		for batch, err := range dial[[]string](t, n, remote.Options{}).Epoch(t.Context(), 0) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, batch.Data)
			time.Sleep(time.Second)
		}
		life.Wait()
		sameBatches(t, got, must(collect(wordLoader(words(), ingest.Options{}).Epoch(t.Context(), 0), -1)))
	})
}

// stepped returns a loader of 1,000 batches that calls step for each.
func stepped(step func(context.Context)) *ingest.Loader[[]string] {
	return must(ingest.NewLoader(words(), ingest.Map(func(ctx context.Context, _ ingest.Key, word string) (string, error) {
		step(ctx)
		return strings.Repeat(word, 100), nil
	}, ingest.Slices[string]()), ingest.Options{BatchSize: 1, Prefetch: 2}))
}

func TestSlowConsumerHoldsItsServerBackAndIsNotCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var made atomic.Int64
		n := new(network)
		serve(t, n.listen(), stepped(func(context.Context) { made.Add(1) }))
		received := 0
		for _, err := range dial[[]string](t, n, remote.Options{}).Epoch(t.Context(), 0) {
			if err != nil {
				t.Fatal(err)
			}
			if received++; received == 10 {
				time.Sleep(5 * remote.DefaultTimeout)
				if ahead := made.Load() - 10; ahead > 6 {
					t.Errorf("the server is %d batches ahead", ahead)
				}
			}
		}
		if received != 1000 || n.dials.Load() != 2 {
			t.Errorf("got %d batches over %d connections, want 1000 over a greeting and one more", received, n.dials.Load())
		}
	})
}

func TestSlowServerIsWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := new(network)
		serve(t, n.listen(), stepped(func(context.Context) { time.Sleep(3 * remote.DefaultTimeout) }))
		loader := dial[[]string](t, n, remote.Options{})
		must(collect(loader.Epoch(t.Context(), 0), 1))
		if s := loader.Stats(); s.FirstBatch != 3*remote.DefaultTimeout || n.dials.Load() != 2 {
			t.Errorf("the first batch took %v and %d connections", s.FirstBatch, n.dials.Load())
		}
	})
}

// slowConn takes 100 ms for each read.
type slowConn struct{ net.Conn }

func (c slowConn) Read(p []byte) (int, error) {
	time.Sleep(100 * time.Millisecond)
	return c.Conn.Read(p)
}

func TestTheBottleneckMayBeTheNetwork(t *testing.T) {
	for want, step := range map[string]time.Duration{"network: ": 0, "transform: ": time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			n := &network{meddle: func(conn net.Conn) net.Conn { return slowConn{conn} }}
			serve(t, n.listen(), stepped(func(context.Context) { time.Sleep(step) }))
			loader := dial[[]string](t, n, remote.Options{})
			must(collect(loader.Epoch(t.Context(), 0), 4))
			if got := loader.Stats().Bottleneck(); !strings.HasPrefix(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

// muteConn drops all that passes once muted, as a dead host or a firewall does.
type muteConn struct {
	net.Conn
	muted *atomic.Bool
}

func (c muteConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.muted.Load() {
			return n, err
		}
	}
}

func (c muteConn) Write(p []byte) (int, error) {
	if c.muted.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestSilenceIsAnErrorAfterTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var muted atomic.Bool
		n := &network{meddle: func(conn net.Conn) net.Conn { return muteConn{conn, &muted} }}
		start, serverGaveUp := time.Now(), make(chan time.Duration, 10)
		serve(t, n.listen(), stepped(func(ctx context.Context) {
			muted.Store(true)
			<-ctx.Done()
			serverGaveUp <- time.Since(start)
		}))
		_, err := collect(dial[[]string](t, n, remote.Options{}).Epoch(t.Context(), 0), -1)
		if took := time.Since(start); !errors.Is(err, remote.ErrUnreachable) || took != remote.DefaultTimeout {
			t.Errorf("after %v: %v", took, err)
		}
		if took := <-serverGaveUp; took != remote.DefaultTimeout/4 {
			t.Errorf("the server's loader stopped after %v", took)
		}
	})
}

func TestCancellingEndsTheWaitForAServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := new(network)
		stop := serve(t, n.listen(), wordLoader(words(), ingest.Options{}))
		loader := dial[[]string](t, n, remote.Options{})
		stop()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := collect(loader.Epoch(ctx, 0), -1); !errors.Is(err, context.DeadlineExceeded) || loader.Stats().Elapsed != time.Second {
			t.Errorf("after %v: %v", loader.Stats().Elapsed, err)
		}
	})
}

func TestServersErrorsKeepTheirPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := new(network)
		serve(t, n.listen(), wordLoader(words().BadRecord(3, 150, fmt.Errorf("huge: %w", ingest.ErrTooLarge)), ingest.Options{}))
		_, err := collect(dial[[]string](t, n, remote.Options{}).Epoch(t.Context(), 0), -1)
		bad, ok := errors.AsType[*ingest.RecordError](err)
		if !ok || bad.Part != "part-3" || bad.Index != 150 || !errors.Is(err, ingest.ErrTooLarge) || errors.Is(err, ingest.ErrChanged) {
			t.Errorf("got %v", err)
		}
	})
}

func TestDialRefusesAtOnceWhatCannotWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, start := new(network), time.Now()
		serve(t, n.listen(), wordLoader(words(), ingest.Options{}))
		other := must(ingest.NewLoader(words(), ingest.Slices[string](), ingest.Options{})).State()
		refusal := func(_ any, err error) error { return err }
		for want, err := range map[string]error{
			"rank 4 is not served here, only [0]": refusal(remote.Dial[[]string](t.Context(), "", secret, remote.Options{Dial: n.dial, Rank: 4})),
			"the consumer expects []int":          refusal(remote.Dial[[]int](t.Context(), "", secret, remote.Options{Dial: n.dial})),
			"Options.Shuffle is true":             refusal(remote.Dial[[]string](t.Context(), "", secret, remote.Options{Dial: n.dial, Resume: []ingest.State{other}})),
			"cannot be stored":                    refusal(remote.Dial[struct{ hidden int }](t.Context(), "", secret, remote.Options{Dial: n.dial})),
			"needs 16 or more":                    refusal(remote.Dial[[]string](t.Context(), "", nil, remote.Options{Dial: n.dial})),
			"has 6 bytes":                         remote.Serve[[]string](t.Context(), new(network).listen(), []byte("secret"), nil, remote.ServeOptions{}),
		} {
			if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "remote: ") {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		if took := time.Since(start); took != 0 {
			t.Errorf("that took %v", took)
		}
	})
}

func TestTheFirstBatchesTakeAllTheMemoryThatLaterOnesNeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := new(network)
		serve(t, n.listen(), must(ingest.NewLoader(ingesttest.Memory(make([]int64, 320)), ingest.Slices[int64](), ingest.Options{})))
		seen, received := map[*int64]bool{}, 0
		for batch, err := range dial[[]int64](t, n, remote.Options{}).Epoch(t.Context(), 0) {
			if err != nil {
				t.Fatal(err)
			}
			if received++; received > 5 {
				synctest.Wait() // a slow step, during which the most batches arrive
			}
			if seen[&batch.Data[0]] = true; len(seen) != min(received, 3) {
				t.Fatalf("%d batches lay in %d places", received, len(seen))
			}
			batch.Release()
		}
	})
}

type tokens struct {
	Name    string
	IDs     []int32
	Weights []float64
	Missing []uint8
	Empty   []uint16
	Nested  [][]int
}

// whole makes a batch of the one value that it is given.
type whole struct{}

func (whole) New(int) (*tokens, int64)        { return new(tokens), 0 }
func (whole) Keep(b *tokens, _ []int) *tokens { return b }
func (whole) Put(_ context.Context, b *tokens, _ int, key ingest.Key, word string) error {
	*b = tokens{Name: word, IDs: slices.Repeat([]int32{int32(key.Seed)}, int(key.Seed%50)), Weights: []float64{math.Inf(1), float64(key.Index)}, Empty: []uint16{}, Nested: [][]int{{key.Part}, nil}}
	return nil
}

func TestBatchesOfOtherTypesStayValidUntilReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		open := func() *ingest.Loader[*tokens] {
			return must(ingest.NewLoader(words(), whole{}, ingest.Options{BatchSize: 1}))
		}
		var want []*tokens
		for batch := range open().Epoch(t.Context(), 0) {
			want = append(want, batch.Data)
		}
		n := new(network)
		serve(t, n.listen(), open())
		held, i := map[int]*tokens{}, 0
		for batch, err := range dial[*tokens](t, n, remote.Options{}).Epoch(t.Context(), 0) {
			if err != nil || !reflect.DeepEqual(batch.Data, want[i]) {
				t.Fatalf("batch %d is %+v, %v; want %+v", i, batch.Data, err, want[i])
			}
			if i%3 == 0 {
				held[i] = batch.Data
			} else {
				batch.Release()
				batch.Release()
			}
			i++
		}
		for i, batch := range held {
			if !reflect.DeepEqual(batch, want[i]) {
				t.Fatalf("batch %d changed while it was held", i)
			}
		}
		if i != 1000 {
			t.Errorf("got %d batches", i)
		}
	})
}
