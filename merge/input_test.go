package merge_test

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/millrace/millrace/merge"
	"github.com/millrace/millrace/merge/mergetest"
)

// holds checks that in gives want, from every start.
func holds[T any](t *testing.T, in merge.Input[T], want ...T) {
	t.Helper()
	if n := in.Len(); n != len(want) && n != -1 {
		t.Errorf("%s: Len is %d, want %d", in.ID(), n, len(want))
	}
	for start := range len(want) + 1 {
		got, err := collect(in.From(t.Context(), start))
		if err != nil || !slices.EqualFunc(got, want[start:], func(a, b T) bool { return reflect.DeepEqual(a, b) }) {
			t.Errorf("%s from %d: got %v, %v", in.ID(), start, got, err)
		}
	}
}

func TestAdaptersStartAnywhere(t *testing.T) {
	const top = math.MaxInt
	holds(t, merge.Slice([]string{"a", "b"}), "a", "b")
	holds(t, merge.Range(-1, 2), -1, 0, 1)
	holds(t, merge.Seq(slices.Values([]int{4, 5, 6})), 4, 5, 6)
	holds(t, mergetest.NewInput(4, 5, 6), 4, 5, 6)
	holds(t, merge.Spans(top-5, top, 3), merge.Span{Start: top - 5, End: top - 2}, merge.Span{Start: top - 2, End: top})
	holds(t, merge.Spans(1, 1, 3))
	holds(t, merge.Chunks(merge.Range(0, 4), 2), []int{0, 1}, []int{2, 3})
	holds(t, merge.Chunks(merge.Seq(slices.Values(upTo(5))), 3), []int{0, 1, 2}, []int{3, 4})
}

func TestIDsFollowContent(t *testing.T) {
	ids := []string{
		merge.Slice([]int{1, 2}).ID(), merge.Slice([]int{1, 3}).ID(), merge.Slice([]int64{1, 2}).ID(),
		merge.Range(1, 3).ID(), merge.Spans(1, 3, 1).ID(), merge.Spans(1, 3, 2).ID(),
		merge.Chunks(merge.Range(1, 3), 1).ID(), merge.Chunks(merge.Range(1, 3), 2).ID(), "",
	}
	if ids[0] != merge.Slice([]int{1, 2}).ID() || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(ids) {
		t.Errorf("got %q", ids)
	}
}

func TestChunkFailsWithItsItem(t *testing.T) {
	in := mergetest.NewInput(upTo(6)...)
	in.Fail(2, errBoom)
	got, err := collect(merge.Map(t.Context(), merge.Chunks(in, 2), same, merge.Options{Drop: 1}))
	if item, _ := errors.AsType[*merge.ItemError](err); len(got) != 2 || item == nil || item.Index != 1 || item.Error() != "chunk 1 (from item 2): item 2: boom" {
		t.Errorf("got %v, %v", got, err)
	}
}
