package ingest_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
)

// scanned returns how many parts one of two ranks has to count.
func scanned(t *testing.T, src ingest.Source[int], index *ingest.Index) int {
	t.Helper()
	loader := numberLoader(src, ingest.Options{Ranks: 2, Index: index, Drop: ingest.Drop{Share: 1}})
	take(t, loader, 0, all)
	return loader.Stats().ScannedParts
}

func TestAVersion1IndexSparesTheScanOfItsParts(t *testing.T) {
	file := must(os.ReadFile("testdata/index-v1.json"))
	var written bytes.Buffer
	if must(must(ingest.BuildIndex(t.Context(), numbers(2, 10).Uncounted())).WriteTo(&written)); written.String() != string(file) {
		t.Errorf("wrote %s", &written)
	}
	index := must(ingest.ReadIndex(bytes.NewReader(file)))
	for parts, want := range map[int]int{1: 0, 2: 0, 5: 3} {
		if got := scanned(t, numbers(parts, 10).Uncounted(), index); got != want {
			t.Errorf("of %d parts, %d were scanned, want %d", parts, got, want)
		}
	}
}

func TestALoaderScansOnce(t *testing.T) {
	loader := numberLoader(numbers(3, 10).Uncounted(), ingest.Options{Ranks: 2})
	for epoch, want := range []int{3, 0} {
		if take(t, loader, epoch, all); loader.Stats().ScannedParts != want {
			t.Errorf("epoch %d scanned %d parts", epoch, loader.Stats().ScannedParts)
		}
	}
}

func TestAnIndexIsRefusedForAChangedPart(t *testing.T) {
	src := numbers(2, 10).Uncounted()
	changed := relist(src, func(p *ingest.Part) { p.Version = "2" })
	_, err := ingest.NewLoader(changed, ingest.Slices[int](), ingest.Options{Index: must(ingest.BuildIndex(t.Context(), src))})
	if mentions(t, err, "part-1", "since the index was built"); !errors.Is(err, ingest.ErrChanged) {
		t.Errorf("%v is not ErrChanged", err)
	}
}

func TestBadIndexesSayWhatIsWrong(t *testing.T) {
	for text, want := range map[string]string{
		``:                            "reading index",
		`{"parts": []}`:               "no format version",
		`{"version": 1}`:              `no "parts"`,
		`{"version": 2, "parts": []}`: "from a newer millrace",
		`{"version": 2, "parts": {}}`: "from a newer millrace",
		`{"version": 1, "parts": [{"name": "a", "records": -1}]}`: "a cannot have -1 records",
		`{"version": 1, "parts": [{"name": "a", "bytes": 5}]}`:    `a has no "records"`,
	} {
		_, err := ingest.ReadIndex(strings.NewReader(text))
		mentions(t, err, want)
	}
}

func TestADamagedPartIsLeftOutOfAnIndex(t *testing.T) {
	src := numbers(3, 10).Uncounted().BadRecord(0, 4, errSmudged).Cut(1, 6, errSmudged)
	index, err := ingest.BuildIndex(t.Context(), src)
	if mentions(t, err, "part-1: record 6 and all after it"); scanned(t, src, index) != 1 {
		t.Error("the index should have the two parts that can be counted")
	}
}

// Ranks that believed different counts would repeat and lose records.
func TestAScanDoesNotTakeAPassingFailureForTheEndOfAPart(t *testing.T) {
	var failures atomic.Int64
	flaky := func(most int64) *ingest.Loader[[]int] {
		failures.Store(0)
		return numberLoader(hooked{numbers(1, 100).Uncounted(), func(_ context.Context, n int) error {
			if so := failures.Load(); so < most && int64(n) == 10+so {
				failures.Add(1)
				return errSmudged
			}
			return nil
		}}, ingest.Options{BatchSize: 1, Ranks: 2})
	}
	if batches := must(flaky(2).Batches(t.Context())); batches != 50 {
		t.Errorf("counted %d batches", batches)
	}
	_, err := flaky(9).Batches(t.Context())
	mentions(t, err, "smudged", "cannot be counted")
}

// named is a source whose author gave its parts nothing but names.
type named struct{ ingest.Source[int] }

func (s named) Parts() (parts []ingest.Part) {
	for _, p := range s.Source.Parts() {
		parts = append(parts, ingest.Part{Name: p.Name})
	}
	return parts
}

func TestAPartWhoseCountWasLeftOutIsRead(t *testing.T) {
	src := named{ingesttest.Memory([]int{1, 2, 3}, nil, []int{4, 5})}
	ingesttest.TestSource(t, src, []int{1, 2, 3, 4, 5})
	for ranks := 1; ranks <= 3; ranks++ {
		var got []int
		for rank := range ranks {
			loader, err := ingest.NewLoader(src, ingest.Slices[int](), ingest.Options{Shuffle: true, Rank: rank, Ranks: ranks})
			if err != nil {
				t.Fatal(err)
			}
			for batch, err := range loader.Epoch(t.Context(), 0) {
				if err != nil {
					t.Fatal(err)
				}
				got = append(got, batch.Data...)
			}
		}
		if slices.Sort(got); !slices.Equal(got, []int{1, 2, 3, 4, 5}) {
			t.Errorf("%d ranks got %v", ranks, got)
		}
	}
}
