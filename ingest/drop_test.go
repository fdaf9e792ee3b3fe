package ingest_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/ingest"
)

var errSmudged = errors.New("smudged")

// rejecting fails the numbers for which bad is true.
func rejecting(bad func(int) bool) ingest.Batcher[int, []int] {
	return each(func(_ context.Context, n int) error { return when(bad(n), errSmudged) })
}

func TestABadRecordStopsTheEpochWithItsPlace(t *testing.T) {
	o := ingest.Options{BatchSize: 10}
	for stage, loader := range map[string]*ingest.Loader[[]int]{
		"read":      numberLoader(numbers(3, 20).BadRecord(1, 15, errSmudged), o),
		"transform": must(ingest.NewLoader(numbers(3, 20), rejecting(func(n int) bool { return n == 35 }), o)),
	} {
		got, err := drain(t.Context(), loader)
		bad, ok := errors.AsType[*ingest.RecordError](err)
		if !ok || *bad != (ingest.RecordError{Part: "part-1", Index: 15, Err: errSmudged}) || len(got) != 30 {
			t.Errorf("%s: %d records, then %v", stage, len(got), err)
		}

		// The state is before the batch that failed, so a repaired file loses nothing.
		repaired := numberLoader(numbers(3, 20), ingest.Options{BatchSize: 10, Resume: []ingest.State{loader.State()}})
		if rest := must(drain(t.Context(), repaired)); len(rest) != 30 || rest[0] != 30 {
			t.Errorf("%s: after the repair came %v", stage, rest)
		}
	}
}

func TestADroppedRecordIsReportedAndLeavesItsBatchShort(t *testing.T) {
	var reports []string
	loader := numberLoader(numbers(2, 6).BadRecord(0, 1, errSmudged).Cut(1, 2, errSmudged), ingest.Options{
		BatchSize: 4,
		Drop:      ingest.Drop{Count: 5, Report: func(err error) { reports = append(reports, err.Error()) }},
	})
	if got, want := take(t, loader, 0, all), [][]int{{0, 2, 3}, {4, 5, 6, 7}, {}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	want := []string{"ingest: part-0: record 1: smudged", "ingest: part-1: record 2 and all after it are lost: smudged"}
	if s := loader.Stats(); !slices.Equal(reports, want) || s.Records != 7 || s.Dropped != 5 || s.LostParts != 1 {
		t.Errorf("reported %q, with %+v", reports, s)
	}
}

func TestThePolicyAllowsExactlyWhatItSays(t *testing.T) {
	for _, c := range []struct {
		drop    ingest.Drop
		allowed int
	}{
		{ingest.Drop{Count: 3}, 3},
		{ingest.Drop{Share: 0.29}, 29},
		{ingest.Drop{Count: 7, Share: 0.02}, 7},
	} {
		for _, src := range []ingest.Source[int]{numbers(2, 50), numbers(2, 50).Uncounted()} {
			run := func(bad int) error {
				_, err := drain(t.Context(), must(ingest.NewLoader(src, rejecting(func(n int) bool { return n < bad }), ingest.Options{Drop: c.drop})))
				return err
			}
			if err := run(c.allowed); err != nil {
				t.Errorf("%+v: %v", c.drop, err)
			}
			mentions(t, run(c.allowed+1), "smudged", "Options.Drop allows")
		}
	}
}

func TestAShareStopsAHopelessEpochOfUnknownLengthEarly(t *testing.T) {
	loader := must(ingest.NewLoader(numbers(10, 1000).Uncounted(), rejecting(func(int) bool { return true }), ingest.Options{Drop: ingest.Drop{Share: 0.01}}))
	_, err := drain(t.Context(), loader)
	if mentions(t, err, "Options.Drop allows"); loader.Stats().Dropped > 110 {
		t.Errorf("dropped %d records first", loader.Stats().Dropped)
	}
}

func TestDropsAreCountedAcrossAResumeAndAfreshEachEpoch(t *testing.T) {
	src, o := numbers(1, 20).BadRecord(0, 1, errSmudged).BadRecord(0, 15, errSmudged), ingest.Options{BatchSize: 10, Drop: ingest.Drop{Count: 1}}
	loader := numberLoader(src, o)
	take(t, loader, 0, 1)
	o.Resume = []ingest.State{stored(t, loader.State())}
	loader = numberLoader(src, o)
	_, err := drain(t.Context(), loader)
	mentions(t, err, "record 15", "allows 1 ")
	take(t, loader, 1, 1)
}

func TestDamageChangesNoGuarantee(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const parts, records = 6, 30
		src, lost := numbers(parts, records), map[int]bool{}
		for _, n := range rapid.SliceOfNDistinct(rapid.IntRange(0, parts*records-1), 1, 8, rapid.ID).Draw(t, "damaged") {
			if lost[n] = true; n%3 != 0 {
				src = src.BadRecord(n/records, int64(n%records), errSmudged)
				continue
			}
			src = src.Cut(n/records, int64(n%records), errSmudged)
			for ; n%records != records-1; n++ {
				lost[n+1] = true
			}
		}
		if rapid.Bool().Draw(t, "uncounted") {
			src = src.Uncounted()
		}
		o := drawOrder(t)
		o.Drop.Share = 1

		var got, counts []int
		var states []ingest.State
		for rank := range o.Ranks {
			whole := take(t, numberLoader(src, drawSpeed(t, o, rank)), 0, all)
			counts = append(counts, len(whole))

			loader := numberLoader(src, drawSpeed(t, o, rank))
			before := take(t, loader, 0, rapid.IntRange(0, len(whole)).Draw(t, "stop"))
			got, states = append(got, slices.Concat(before...)...), append(states, stored(t, loader.State()))
			check(loader.Resume(states[rank]))
			if resumed := slices.Concat(before, take(t, loader, 0, all)); !slices.EqualFunc(resumed, whole, slices.Equal) {
				t.Fatalf("rank %d resumed with %v, want %v", rank, resumed, whole)
			}
		}
		if slices.Min(counts) != slices.Max(counts) {
			t.Fatalf("the ranks got %v batches", counts)
		}

		o.Ranks, o.Resume = drawRanks(t), states
		for rank := range o.Ranks {
			got = append(got, must(drain(t.Context(), numberLoader(src, drawSpeed(t, o, rank))))...)
		}
		slices.Sort(got)
		want := slices.DeleteFunc(must(drain(t.Context(), numberLoader(numbers(parts, records), ingest.Options{}))), func(n int) bool { return lost[n] })
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
