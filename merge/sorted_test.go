package merge_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/merge"
	"github.com/millrace/millrace/merge/mergetest"
)

type entry struct{ Key, Chunk, Place int }

func byKey(a, b entry) int { return cmp.Compare(a.Key, b.Key) }

// sortedChunks returns chunks with many equal keys, and their stable merge.
func sortedChunks(seed uint64, count, longest int) (chunks [][]entry, want []entry) {
	rng := rand.New(rand.NewPCG(seed, 0))
	for c := range count {
		chunk, key := make([]entry, rng.IntN(longest+1)), 0
		for i := range chunk {
			key += rng.IntN(3)
			chunk[i] = entry{key, c, i}
		}
		chunks, want = append(chunks, chunk), append(want, chunk...)
	}
	slices.SortStableFunc(want, byKey)
	return chunks, want
}

func seqOf[T any](values []T, then error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, v := range values {
			if !yield(v, nil) {
				return
			}
		}
		if then != nil {
			yield(*new(T), then)
		}
	}
}

func TestSortedIsStableUnderAnyLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chunks, want := sortedChunks(rapid.Uint64().Draw(t, "seed"), rapid.IntRange(0, 40).Draw(t, "chunks"), 30)
		opts := drawOptions(t)
		opts.MaxOpen = rapid.IntRange(0, 5).Draw(t, "open")
		var open gauge
		var seqs []iter.Seq2[entry, error]
		for _, chunk := range chunks {
			seqs = append(seqs, func(yield func(entry, error) bool) {
				open.add(1)
				defer open.add(-1)
				seqOf(chunk, nil)(yield)
			})
		}
		for _, merged := range []iter.Seq2[entry, error]{
			merge.Sorted(t.Context(), merge.Slice(chunks), byKey, opts),
			merge.Sorted(t.Context(), mergetest.NewInput(chunks...), byKey, opts),
			merge.SortedSeqs(t.Context(), merge.Slice(seqs), byKey, opts),
		} {
			if got, err := collect(merged); err != nil || !slices.Equal(got, want) {
				t.Fatalf("got %v, %v\nwant %v", got, err, want)
			}
			for range merged {
				break
			}
		}
		_, spills := opts.Store.(*mergetest.Store).Spills()
		if spills != 0 || open.now.Load() != 0 || open.peak.Load() > int64(cmp.Or(opts.MaxOpen, 128)) {
			t.Fatalf("%d spills and %d chunks left open; %d at most", spills, open.now.Load(), open.peak.Load())
		}
	})
}

func TestTenThousandFilesUnderALimitOf256Descriptors(t *testing.T) {
	// Each chunk opens one of 50 files, as making 10,000 would take most of the test's time.
	dir := t.TempDir()
	distinct, _ := sortedChunks(1, 50, 40)
	var seqs []iter.Seq2[entry, error]
	var want []entry
	for c := range 10_000 {
		chunk, path := distinct[c%50], filepath.Join(dir, strconv.Itoa(c%50))
		var keys []byte
		for _, e := range chunk {
			keys, want = append(keys, byte(e.Key)), append(want, entry{e.Key, c, e.Place})
		}
		if c < 50 {
			if err := os.WriteFile(path, keys, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		seqs = append(seqs, func(yield func(entry, error) bool) {
			f, err := os.Open(path)
			if err != nil {
				yield(entry{}, err)
				return
			}
			defer f.Close()
			var content bytes.Buffer
			_, _ = content.ReadFrom(f)
			for i, key := range content.Bytes() {
				if !yield(entry{int(key), c, i}, nil) {
					return
				}
			}
		})
	}
	slices.SortFunc(want, func(a, b entry) int { return cmp.Or(a.Key-b.Key, a.Chunk-b.Chunk, a.Place-b.Place) })

	var before syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &before); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 256, Max: before.Max}); err != nil {
		t.Fatal(err)
	}
	defer syscall.Setrlimit(syscall.RLIMIT_NOFILE, &before) //nolint:errcheck // It was the limit a moment ago.

	// The small budget keeps files open past their first block.
	spills := t.TempDir()
	got, err := collect(merge.SortedSeqs(t.Context(), merge.Slice(seqs), byKey, merge.Options{SpillDir: spills, Budget: 256 << 10}))
	if left, _ := os.ReadDir(spills); err != nil || !slices.Equal(got, want) || len(left) > 0 {
		t.Errorf("got %d of %d values, and %d files left: %v", len(got), len(want), len(left), err)
	}
}

func TestSortedNamesTheChunkAtFault(t *testing.T) {
	good := seqOf([]int{1, 5}, nil)
	for want, bad := range map[string]iter.Seq2[int, error]{
		"merge: item 1: chunk is not sorted":                          seqOf([]int{2, 4, 3}, nil),
		"merge: item 1: boom":                                         seqOf([]int{2}, errBoom),
		"merge: covered 2 of 3 items, dropped 1 (first item 1: boom)": seqOf([]int{}, errBoom),
	} {
		for _, maxOpen := range []int{1, 9} {
			store := new(mergetest.Store)
			in := merge.Slice([]iter.Seq2[int, error]{good, bad, good})
			got, err := collect(merge.SortedSeqs(t.Context(), in, cmp.Compare, merge.Options{Drop: 1, MaxOpen: maxOpen, Store: store}))
			if _, open := store.Spills(); err == nil || err.Error() != want || open != 0 {
				t.Errorf("got %v with %d spill files left, want %q", err, open, want)
			}
			if strings.Contains(want, "covered") && !slices.Equal(got, []int{1, 1, 5, 5}) {
				t.Errorf("got %v", got)
			}
		}
	}
}

func TestCancelledSortedLeavesNoSpill(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	chunks, _ := sortedChunks(2, 30, 30)
	store := new(mergetest.Store)
	var last error
	for _, last = range merge.Sorted(ctx, mergetest.NewInput(chunks...), byKey, merge.Options{Budget: 4000, Store: store}) {
		cancel()
	}
	if created, open := store.Spills(); !errors.Is(last, context.Canceled) || created == 0 || open != 0 {
		t.Errorf("%v; %d spill files, of which %d are left", last, created, open)
	}
}
