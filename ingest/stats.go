package ingest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/seconds"
)

// Stats says how much one rank loaded in one epoch, and where the time went.
// After a resume it covers only what came since. In JSON, times are in seconds.
type Stats struct {
	Epoch     int
	Batches   int64
	Records   int64 // received
	Bytes     int64 // the sum of their sizes
	Dropped   int64 // records, those of lost parts included
	LostParts int   // parts that could not be read to their end

	Elapsed    time.Duration
	FirstBatch time.Duration // from the start of the loop, any scan included
	Wait       time.Duration // all that the consumer waited; the rest is its own time

	// The consumer's wait for each batch after the first, up to 6% too high.
	WaitP50, WaitP90, WaitP99, WaitMax time.Duration

	ScannedParts int           // parts that had to be counted first
	Scan         time.Duration // how long that took
	Read         time.Duration // in the source, summed over the parts read at once
	ReadWait     time.Duration // how long the next batch was held up for want of records
	Transform    time.Duration // in the batcher, summed over the workers
	Network      time.Duration // what a loader on another node adds to Wait
	CPUs         float64       // that the workers could use
}

// RecordsPerSecond returns the rate over the whole epoch, with the wait for the
// first batch.
func (s Stats) RecordsPerSecond() float64 { return s.rate(s.Records) }

func (s Stats) rate(n int64) float64 {
	if s.Elapsed <= 0 {
		return 0
	}
	return float64(n) / s.Elapsed.Seconds()
}

// Bottleneck says in a sentence what held the epoch back. It begins with
// "consumer", "scan", "reading", "network" or "transform", or with "none" if no
// time passed.
func (s Stats) Bottleneck() string {
	if s.Elapsed <= 0 {
		return "none: no time has passed"
	}
	percent := func(d time.Duration) float64 { return min(100*float64(d)/float64(s.Elapsed), 100) }
	waited, busy := percent(s.Wait), percent(time.Duration(float64(s.Transform)/cmp.Or(s.CPUs, 1)))
	switch {
	case waited < 25:
		return fmt.Sprintf("consumer: it waited for batches only %.0f%% of the time", waited)
	case s.Scan > s.Wait/2:
		return fmt.Sprintf("scan: counting the records of %d parts took %.0f%% of the time; an index would spare that", s.ScannedParts, percent(s.Scan))
	case busy < 60 && s.ReadWait > s.Wait/2:
		return fmt.Sprintf("reading: batches waited for records %.0f%% of the time, and the workers were busy only %.0f%%", percent(s.ReadWait), busy)
	case busy < 60 && s.Network > s.Wait/2:
		return fmt.Sprintf("network: sending and receiving batches took %.0f%% of the time, and the workers were busy only %.0f%%", percent(s.Network), busy)
	default:
		// Workers that share their CPUs with other loaders are seldom busy, though records are ready for them.
		return fmt.Sprintf("transform: the workers had work %.0f%% of the time; more CPUs or a cheaper transform would help", max(busy, 100-percent(s.Scan+s.ReadWait)))
	}
}

// String returns a summary of a few lines.
func (s Stats) String() string {
	var b strings.Builder
	round := func(d time.Duration) time.Duration {
		unit := time.Duration(1)
		for d/unit >= 1000 {
			unit *= 10
		}
		return d.Round(unit)
	}
	fmt.Fprintf(&b, "epoch %d: %d records, %s, in %v: %.0f records/s", s.Epoch, s.Records, bytesText(s.Bytes), round(s.Elapsed), s.RecordsPerSecond())
	if s.Dropped > 0 {
		fmt.Fprintf(&b, "\n  records dropped: %d; parts cut short: %d", s.Dropped, s.LostParts)
	}
	fmt.Fprintf(&b, "\n  waited %v for the first batch; for the others p50 %v, p90 %v, p99 %v, max %v",
		round(s.FirstBatch), round(s.WaitP50), round(s.WaitP90), round(s.WaitP99), round(s.WaitMax))
	b.WriteString("\n  ")
	if s.ScannedParts > 0 {
		fmt.Fprintf(&b, "scan %v (%d parts), ", round(s.Scan), s.ScannedParts)
	}
	fmt.Fprintf(&b, "read %v, transform %v, consumer %v", round(s.Read), round(s.Transform), round(s.Elapsed-s.Wait))
	fmt.Fprintf(&b, "\n  bottleneck: %s", s.Bottleneck())
	return b.String()
}

// Benchmark returns one line in the format of go test -bench, which benchstat
// reads. An operation is a record. Print a line for each epoch, to give it samples.
func (s Stats) Benchmark(name string) string {
	name = strings.Join(strings.Fields(name), "_")
	records := max(s.Records, 1)
	return fmt.Sprintf("BenchmarkIngest/%s\t%d\t%.1f ns/op\t%.2f MB/s\t%.0f records/s\t%d first-batch-ns\t%d p99-wait-ns",
		name, records, float64(s.Elapsed)/float64(records), s.rate(s.Bytes)/1e6, s.RecordsPerSecond(), s.FirstBatch, s.WaitP99)
}

const statsVersion = 1

// statsJSON points at the fields of a Stats, to read or to write them.
type statsJSON struct {
	Version          int               `json:"version"`
	Epoch            *int              `json:"epoch"`
	Batches          *int64            `json:"batches"`
	Records          *int64            `json:"records"`
	Bytes            *int64            `json:"record_bytes"`
	Dropped          *int64            `json:"dropped"`
	LostParts        *int              `json:"lost_parts"`
	Elapsed          *seconds.Duration `json:"elapsed_seconds"`
	FirstBatch       *seconds.Duration `json:"first_batch_seconds"`
	Wait             *seconds.Duration `json:"wait_seconds"`
	WaitP50          *seconds.Duration `json:"wait_p50_seconds"`
	WaitP90          *seconds.Duration `json:"wait_p90_seconds"`
	WaitP99          *seconds.Duration `json:"wait_p99_seconds"`
	WaitMax          *seconds.Duration `json:"wait_max_seconds"`
	ScannedParts     *int              `json:"scanned_parts"`
	Scan             *seconds.Duration `json:"scan_seconds"`
	Read             *seconds.Duration `json:"read_seconds"`
	ReadWait         *seconds.Duration `json:"read_wait_seconds"`
	Transform        *seconds.Duration `json:"transform_seconds"`
	Network          *seconds.Duration `json:"network_seconds"`
	CPUs             *float64          `json:"cpus"`
	RecordsPerSecond float64           `json:"records_per_second"`
	Bottleneck       string            `json:"bottleneck"`
}

func (s *Stats) json() *statsJSON {
	return &statsJSON{
		Epoch: &s.Epoch, Batches: &s.Batches, Records: &s.Records, Bytes: &s.Bytes, Dropped: &s.Dropped, LostParts: &s.LostParts,
		Elapsed: (*seconds.Duration)(&s.Elapsed), FirstBatch: (*seconds.Duration)(&s.FirstBatch), Wait: (*seconds.Duration)(&s.Wait),
		WaitP50: (*seconds.Duration)(&s.WaitP50), WaitP90: (*seconds.Duration)(&s.WaitP90),
		WaitP99: (*seconds.Duration)(&s.WaitP99), WaitMax: (*seconds.Duration)(&s.WaitMax),
		ScannedParts: &s.ScannedParts, Scan: (*seconds.Duration)(&s.Scan),
		Read: (*seconds.Duration)(&s.Read), ReadWait: (*seconds.Duration)(&s.ReadWait),
		Transform: (*seconds.Duration)(&s.Transform), Network: (*seconds.Duration)(&s.Network), CPUs: &s.CPUs,
	}
}

// MarshalJSON implements [json.Marshaler]. It adds the rate and the bottleneck.
func (s Stats) MarshalJSON() ([]byte, error) {
	out := s.json()
	out.Version, out.RecordsPerSecond, out.Bottleneck = statsVersion, s.RecordsPerSecond(), s.Bottleneck()
	return json.Marshal(out)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Stats) UnmarshalJSON(data []byte) error {
	return unmarshalVersioned("stats", data, statsVersion, s.json())
}
