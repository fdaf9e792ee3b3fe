package ingest_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/millrace/millrace/ingest"
)

// A guarantee holds for any dataset. Each is tested on made-up sources here, and
// on every real format in formats_test.go.
var guarantees = map[string]func(*rapid.T, dataset){
	"each record comes once and ranks stay in step":   exactlyOnce,
	"batches do not depend on workers or budget":      deterministic,
	"the same ranks resume with the same batches":     resumesInPlace,
	"other ranks resume with the remaining records":   resumesRescaled,
	"DropLast gives every rank the same full batches": dropsLast,
}

func TestGuarantees(t *testing.T) {
	for name, guarantee := range guarantees {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) { guarantee(t, drawPaged(t)) }))
	}
}

// tally counts records, and checks that there is each of want once and no other.
type tally map[id]int

func (c tally) add(batches [][]ingest.Key) {
	for _, key := range slices.Concat(batches...) {
		c[id{key.Part, key.Index}]++
	}
}

func (c tally) check(t tb, want []id) {
	t.Helper()
	for _, r := range want {
		if c[r] != 1 {
			t.Fatalf("record %v came %d times", r, c[r])
		}
	}
	if len(c) != len(want) {
		t.Fatalf("%d different records came, want %d", len(c), len(want))
	}
}

func sameBatches(t tb, got, want [][]ingest.Key) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d batches, want %d", len(got), len(want))
	}
	for i := range got {
		if !slices.Equal(got[i], want[i]) {
			t.Fatalf("batch %d is %v, want %v", i, got[i], want[i])
		}
	}
}

func exactlyOnce(t *rapid.T, d dataset) {
	o, seen := drawOrder(t), tally{}
	var inOrder []id
	step := o.Ranks * o.BatchSize
	want := (len(d.ids) + step - 1) / step
	for rank := range o.Ranks {
		loader := d.open(t, drawSpeed(t, o, rank))
		batches := take(t, loader, 3, all)
		if promised := must(loader.Batches(t.Context())); len(batches) != want || promised != int64(want) {
			t.Fatalf("rank %d got %d batches and was promised %d, want %d", rank, len(batches), promised, want)
		}
		for i, batch := range batches {
			if len(batch) != o.BatchSize && i != want-1 {
				t.Fatalf("rank %d: batch %d of %d has %d records", rank, i, want, len(batch))
			}
			for _, key := range batch {
				inOrder = append(inOrder, id{key.Part, key.Index})
			}
		}
		seen.add(batches)
	}
	seen.check(t, d.ids)
	if !o.Shuffle && !slices.Equal(inOrder, d.ids) {
		t.Fatalf("without a shuffle the order is %v", inOrder)
	}
}

func deterministic(t *rapid.T, d dataset) {
	o := drawOrder(t)
	rank := rapid.IntRange(0, o.Ranks-1).Draw(t, "rank")
	want := take(t, d.open(t, drawSpeed(t, o, rank)), 1, all)

	// Neither an earlier epoch nor one that was left changes anything.
	loader := d.open(t, drawSpeed(t, o, rank))
	take(t, loader, 0, all)
	take(t, loader, 1, 2)
	sameBatches(t, take(t, loader, 1, all), want)
}

func resumesInPlace(t *rapid.T, d dataset) {
	o := drawOrder(t)
	rank := rapid.IntRange(0, o.Ranks-1).Draw(t, "rank")
	whole := d.open(t, drawSpeed(t, o, rank))
	want := take(t, whole, 0, all)

	var got [][]ingest.Key
	for range 3 {
		loader := d.open(t, drawSpeed(t, o, rank))
		got = append(got, take(t, loader, 0, rapid.IntRange(0, len(want)-len(got)).Draw(t, "stop"))...)
		o.Resume = []ingest.State{stored(t, loader.State())}
		if n := o.Resume[0].Batches(); n != int64(len(got)) {
			t.Fatalf("the state counts %d batches, and %d were received", n, len(got))
		}
	}
	loader := d.open(t, drawSpeed(t, o, rank))
	sameBatches(t, append(got, take(t, loader, 0, all)...), want)
	if epoch := loader.State().Epoch(); epoch != 1 {
		t.Fatalf("after epoch 0 the state is in epoch %d", epoch)
	}
	sameBatches(t, take(t, loader, 1, all), take(t, whole, 1, all))
}

func resumesRescaled(t *rapid.T, d dataset) {
	o, seen := drawOrder(t), tally{}
	const lives = 4
	for life := range lives {
		var states []ingest.State
		var counts []int
		for rank := range o.Ranks {
			loader := d.open(t, drawSpeed(t, o, rank))
			stop := all
			if life < lives-1 {
				stop = rapid.IntRange(all, 1+len(d.ids)/(2*o.Ranks*o.BatchSize)).Draw(t, "stop")
			}
			batches := take(t, loader, 0, stop)
			seen.add(batches)
			counts = append(counts, len(batches))
			states = append(states, stored(t, loader.State()))
		}
		if life == lives-1 && slices.Min(counts) != slices.Max(counts) {
			t.Fatalf("the new ranks got %v batches", counts)
		}

		before := o
		o.Resume = rapid.Permutation(states).Draw(t, "states")
		o.Ranks = drawRanks(t)
		if o.Ranks == before.Ranks && (life == lives-2 || rapid.Bool().Draw(t, "other batch size")) {
			o.BatchSize++
		}
		if len(states) > 1 && (o.Ranks != before.Ranks || o.BatchSize != before.BatchSize) {
			short := o
			short.Resume = o.Resume[1:]
			if _, err := d.loader(short); err == nil {
				t.Fatalf("resumed without the state of rank %d", o.Resume[0].Rank())
			}
		}
	}
	seen.check(t, d.ids)
}

func dropsLast(t *rapid.T, d dataset) {
	o := drawOrder(t)
	rank := rapid.IntRange(0, o.Ranks-1).Draw(t, "rank")
	want := take(t, d.open(t, drawSpeed(t, o, rank)), 0, all)[:len(d.ids)/(o.Ranks*o.BatchSize)]
	o.DropLast = true
	loader := d.open(t, drawSpeed(t, o, rank))
	got := take(t, loader, 0, rapid.IntRange(0, len(want)).Draw(t, "stop"))
	o.Resume = []ingest.State{loader.State()}
	got = append(got, take(t, d.open(t, drawSpeed(t, o, rank)), 0, all)...)
	sameBatches(t, got, want)
	if slices.ContainsFunc(got, func(batch []ingest.Key) bool { return len(batch) != o.BatchSize }) {
		t.Fatalf("a batch is short")
	}
}
