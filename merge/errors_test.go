package merge_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/merge"
	"github.com/millrace/millrace/merge/mergetest"
)

func TestFirstFailureInInputOrderStopsTheMerge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		got, err := merge.MapReduce(t.Context(), merge.Range(0, 1e6), func(_ context.Context, i int) (int, error) {
			calls.Add(1)
			if i == 5 {
				time.Sleep(time.Hour)
			}
			if i >= 5 {
				return 0, errBoom
			}
			return i, nil
		}, add, merge.Options{Workers: 4, ChunkSize: 1})
		partial := asPartial(t, err)
		const want = "merge: covered 5 of 1000000 items, then stopped: item 5: boom"
		if got != 0 || partial.Value != 10 || err.Error() != want || !errors.Is(err, errBoom) || calls.Load() > 10 {
			t.Errorf("got %d, %v, %q after %d calls", got, partial.Value, err, calls.Load())
		}
	})
}

func TestOneFailureTooManyStopsTheMerge(t *testing.T) {
	in := mergetest.NewInput("a", "b", "c", "d", "e")
	in.Fail(1, io.EOF)
	in.Fail(3, errBoom)
	_, err := merge.Fold(t.Context(), in, "", add, merge.Options{Drop: 1})
	partial := asPartial(t, err)
	const want = "merge: covered 2 of 5 items, dropped 1 (first item 1: EOF), then stopped: item 3: boom"
	if partial.Value != "ac" || !slices.Equal(partial.Covered, []merge.Span{{Start: 0, End: 1}, {Start: 2, End: 3}}) || err.Error() != want {
		t.Errorf("got %v, %v, %q", partial.Value, partial.Covered, err)
	}
}

func TestEveryItemDroppedHasNoValue(t *testing.T) {
	in := mergetest.NewInput(1)
	in.Fail(0, errBoom)
	if _, err := merge.Reduce(t.Context(), in, add, merge.Options{Drop: 1}); asPartial(t, err).Value != nil {
		t.Error(err)
	}
}

func TestBrokenInputIsNeverDropped(t *testing.T) {
	in := mergetest.NewInput(1, 2, 3)
	in.Break(2, errBoom)
	_, err := merge.Reduce(t.Context(), in, add, merge.Options{Drop: 9})
	if partial := asPartial(t, err); partial.Value != 3 || !errors.Is(partial.Err, errBoom) || len(partial.Dropped) != 0 {
		t.Error(err)
	}
}

func TestTheEndOfAnInnerMergeIsNeverDropped(t *testing.T) {
	in := mergetest.NewInput(1, 2, 3, 4)
	in.Fail(2, errBoom)
	for cause, inner := range map[error]iter.Seq2[int, error]{
		errBoom:           merge.Map(t.Context(), in, same, merge.Options{}),
		merge.ErrUnsorted: merge.Sorted(t.Context(), merge.Slice([][]int{{1, 2, 0, 4}}), cmp.Compare, merge.Options{}),
	} {
		_, err := merge.Reduce(t.Context(), merge.Seq2(inner), add, merge.Options{Drop: 9})
		if partial := asPartial(t, err); partial.Value != 3 || !errors.Is(partial.Err, cause) || len(partial.Dropped) != 0 {
			t.Error(err)
		}
	}
}

// miscounted claims n items.
type miscounted struct {
	merge.Input[int]
	n int
}

func (m miscounted) Len() int { return m.n }

func TestInputOfTheWrongLengthIsNotWhole(t *testing.T) {
	for n, want := range map[int]string{2: "more than its 2 items", 4: "ended after 3 of its 4 items"} {
		if _, err := merge.Reduce(t.Context(), miscounted{merge.Range(0, 3), n}, add, merge.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestIteratorThatEndsOnCancelIsNotWhole(t *testing.T) {
	for range 200 {
		ctx, cancel := context.WithCancel(t.Context())
		in := merge.Seq(func(yield func(int) bool) {
			go cancel()
			for ctx.Err() == nil && yield(1) {
				runtime.Gosched()
			}
		})
		if got, err := merge.Reduce(ctx, in, add, merge.Options{}); got != 0 || !errors.Is(err, context.Canceled) {
			t.Fatalf("got %d, %v", got, err)
		}
	}
}

func TestCancelledMergeSaysWhatItCovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := merge.MapReduce(ctx, merge.Range(0, 100), func(ctx context.Context, i int) (int, error) {
			if i >= 10 {
				<-ctx.Done()
			}
			return 1, ctx.Err()
		}, add, merge.Options{Drop: 100, ChunkSize: 1})
		partial := asPartial(t, err)
		if partial.Value != 10 || len(partial.Dropped) != 0 || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, %v", partial.Value, err)
		}
	})
}

func explode() { panic(errBoom) }

func TestPanicComesBackWithItsStack(t *testing.T) {
	ctx, in, opts := t.Context(), merge.Range(0, 100), merge.Options{}
	badAdd := func(int, int) (int, error) { explode(); return 0, nil }
	errOf := func(_ any, err error) error { return err }
	for want, err := range map[string]error{
		"item 0: panic":            errOf(merge.MapReduce(ctx, in, func(context.Context, int) (int, error) { return badAdd(0, 0) }, add, opts)),
		"combining items 0 to 1":   errOf(merge.Reduce(ctx, in, badAdd, opts)),
		"folding item 0":           errOf(merge.Fold(ctx, in, 0, badAdd, opts)),
		"reading the input: panic": errOf(merge.Reduce(ctx, merge.Seq(func(func(int) bool) { explode() }), add, opts)),
		"merge: panic":             errOf(collect(merge.Sorted(ctx, merge.Chunks(in, 9), func(int, int) int { explode(); return 0 }, opts))),
	} {
		if !errors.Is(err, errBoom) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "merge_test.explode") {
			t.Errorf("got %v, want %q and a stack", err, want)
		}
	}
}

func TestGoexitInAWorkerDoesNotHang(t *testing.T) {
	_, err := merge.MapReduce(t.Context(), merge.Range(0, 9), func(context.Context, int) (int, error) {
		runtime.Goexit()
		return 0, nil
	}, add, merge.Options{})
	if err == nil || !strings.Contains(err.Error(), "Goexit") {
		t.Error(err)
	}
}
