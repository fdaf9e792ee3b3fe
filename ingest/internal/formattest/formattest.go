// Package formattest has the checks that the tests of several formats make.
package formattest

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/millrace/millrace/ingest"
)

// Must returns value, and panics on an error in setting a test up.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}

// Check panics on an error in setting a test up.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Gzipped returns data as one member of a gzip file.
func Gzipped(data []byte) []byte {
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	Must(w.Write(data))
	Check(w.Close())
	return file.Bytes()
}

// A Result is what reading gave.
type Result[T any] struct {
	Values []T
	Bad    []*ingest.RecordError
	Lost   []*ingest.PartError
}

// Read reads all of a source.
func Read[T any](tb testing.TB, source ingest.Source[T]) Result[T] {
	tb.Helper()
	var r Result[T]
	for value, err := range ingest.Records(tb.Context(), source) {
		if bad, ok := errors.AsType[*ingest.RecordError](err); ok {
			r.Bad = append(r.Bad, bad)
		} else if lost, ok := errors.AsType[*ingest.PartError](err); ok {
			r.Lost = append(r.Lost, lost)
		} else if err != nil {
			tb.Fatal(err)
		} else {
			r.Values = append(r.Values, value)
		}
	}
	return r
}

// Values reads all of a source that must be undamaged.
func Values[T any](tb testing.TB, source ingest.Source[T]) []T {
	tb.Helper()
	r := Read(tb, source)
	if len(r.Bad)+len(r.Lost) > 0 {
		tb.Fatalf("bad records: %v; lost parts: %v", r.Bad, r.Lost)
	}
	return r.Values
}

// Mentions fails the test unless err has all the given texts.
func Mentions(tb testing.TB, err error, texts ...string) {
	tb.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			tb.Errorf("got the error %v; want one that mentions %q", err, text)
		}
	}
}

// Consistent checks what must hold of a source whatever bytes it reads: its counts are right, and starting at a later
// record gives the same records. It returns the good ones.
func Consistent[T any](tb testing.TB, source ingest.Source[T]) []T {
	tb.Helper()
	var values []T
	for part, listed := range source.Parts() {
		all, lost := readPart(tb.Context(), source, part, 0)
		if !lost && listed.Records != ingest.Unknown && listed.Records != int64(len(all)) {
			tb.Errorf("%s is listed with %d records, and has %d", listed.Name, listed.Records, len(all))
		}
		if counter, ok := source.(ingest.Counter); ok {
			if n, err := counter.Count(tb.Context(), part); lost != (err != nil) || (!lost && n != int64(len(all))) {
				tb.Errorf("%s counts as %d records (%v), and reads as %d (lost: %t)", listed.Name, n, err, len(all), lost)
			}
		}
		from := len(all) / 2
		if rest, _ := readPart(tb.Context(), source, part, from); from > 0 && !reflect.DeepEqual(rest, all[from:]) {
			tb.Errorf("%s reads differently from record %d", listed.Name, from)
		}
		for _, value := range all {
			if value != nil {
				values = append(values, *value)
			}
		}
	}
	return values
}

// readPart returns nil for each bad record.
func readPart[T any](ctx context.Context, source ingest.Source[T], part, from int) (values []*T, lost bool) {
	for record, err := range source.Read(ctx, part, int64(from), nil) {
		if _, bad := errors.AsType[*ingest.RecordError](err); bad {
			values = append(values, nil)
		} else if lost = err != nil; !lost {
			values = append(values, &record.Value)
		}
	}
	return values, lost
}

// Epochs returns a function that loads one more epoch of source, passing each record through use, and returns the
// number of records.
func Epochs[T, U any](tb testing.TB, source ingest.Source[T], opts ingest.Options, use func(T) (U, error)) func() int {
	tb.Helper()
	batcher := ingest.Map(func(_ context.Context, _ ingest.Key, value T) (U, error) { return use(value) }, ingest.Slices[U]())
	loader := Must(ingest.NewLoader(source, batcher, opts))
	epoch := 0
	return func() (records int) {
		for batch, err := range loader.Epoch(tb.Context(), epoch) {
			if err != nil {
				tb.Fatal(err)
			}
			records += batch.Len
			batch.Release()
		}
		epoch++
		return records
	}
}

// NoAllocations fails the test if a warm loader allocates for each record, or nearly so. Source needs some thousands
// of records, to outweigh the cost of an epoch.
func NoAllocations[T, U any](tb testing.TB, source ingest.Source[T], use func(T) (U, error)) {
	tb.Helper()
	epoch := Epochs(tb, source, ingest.Options{BatchSize: 256, Workers: 2}, use)
	epoch()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	records := epoch()
	runtime.ReadMemStats(&after)
	if each := float64(after.Mallocs-before.Mallocs) / float64(records); each > 0.25 {
		tb.Errorf("%.2f allocations for each of %d records", each, records)
	}
}

// Benchmark reports the rate of a function from [Epochs].
func Benchmark(b *testing.B, epoch func() int) {
	b.Helper()
	b.ReportAllocs()
	records := 0
	for b.Loop() {
		records += epoch()
	}
	b.ReportMetric(float64(records)/b.Elapsed().Seconds(), "records/s")
}

// Scratch returns a folder for a benchmark's dataset: the one that MILLRACE_SCRATCH names, where it stays for the next
// run and for the peers, or else a temporary one.
func Scratch(b *testing.B) string {
	b.Helper()
	if dir := os.Getenv("MILLRACE_SCRATCH"); dir != "" {
		return dir
	}
	return b.TempDir()
}

// Python runs a script in one of the peers' environments, and returns its output. It skips the test unless
// MILLRACE_PEERS names the folder that they were installed in.
func Python(tb testing.TB, environment string, args ...string) string {
	tb.Helper()
	peers := os.Getenv("MILLRACE_PEERS")
	if peers == "" {
		tb.Skip("MILLRACE_PEERS is not set")
	}
	var stderr strings.Builder
	command := exec.CommandContext(tb.Context(), filepath.Join(peers, environment, "bin", "python"), args...)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		tb.Fatalf("%v\n%s", err, &stderr)
	}
	return string(out)
}
