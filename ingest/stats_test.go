package ingest_test

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
)

func sleeping(d time.Duration) func(context.Context, int) error {
	return func(context.Context, int) error { time.Sleep(d); return nil }
}

func TestStatsAccountForTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := ingesttest.Memory(strings.Fields(strings.Repeat("word ", 200)))
		loader := must(ingest.NewLoader(src, ingest.Map(func(_ context.Context, key ingest.Key, word string) (string, error) {
			time.Sleep(time.Millisecond + when(key.Index == 100, time.Second))
			return word, nil
		}, ingest.Slices[string]()), ingest.Options{BatchSize: 10, Workers: 1}))
		take(t, loader, 4, all)
		got := loader.Stats()
		want := ingest.Stats{
			Epoch: 4, Batches: 20, Records: 200, Bytes: 800, CPUs: 1,
			Elapsed: 1200 * time.Millisecond, Wait: 1200 * time.Millisecond, Transform: 1200 * time.Millisecond,
			FirstBatch: 10 * time.Millisecond, WaitP99: 1010 * time.Millisecond, WaitMax: 1010 * time.Millisecond,
			WaitP50: got.WaitP50, WaitP90: got.WaitP50,
		}
		if got != want || got.WaitP50 < 10*time.Millisecond || got.WaitP50 > 10625*time.Microsecond {
			t.Errorf("got %#v, want %#v", got, want)
		}
	})
}

func TestTheBottleneckIsTheSlowStage(t *testing.T) {
	for _, slow := range []string{"consumer", "scan", "transform", "reading"} {
		synctest.Test(t, func(t *testing.T) {
			delay := func(stage string) time.Duration { return time.Microsecond + when(stage == slow, time.Millisecond) }
			var src ingest.Source[int] = hooked{numbers(1, 640).Uncounted(), sleeping(delay("reading"))}
			o := ingest.Options{Workers: runtime.GOMAXPROCS(0)}
			if slow == "scan" {
				src, o.Ranks = hooked{numbers(1, 640).Uncounted(), sleeping(time.Millisecond)}, 8
			}
			loader := must(ingest.NewLoader(src, each(sleeping(delay("transform"))), o))
			for range loader.Epoch(t.Context(), 0) {
				time.Sleep(32 * delay("consumer"))
			}
			if got := loader.Stats().Bottleneck(); !strings.HasPrefix(got, slow+": ") {
				t.Errorf("with a slow %s: %s", slow, got)
			}
		})
	}
}

// Two loaders on the same CPUs each keep their workers busy half of the time, or less.
func TestWorkersThatLackCPUsAreNotTakenForSlowReading(t *testing.T) {
	s := ingest.Stats{Elapsed: 100 * time.Second, Wait: 99 * time.Second, CPUs: 2, Transform: 80 * time.Second}
	for readWait, want := range map[time.Duration]string{
		5 * time.Second:  "transform: the workers had work 95% of the time",
		70 * time.Second: "reading: batches waited for records 70% of the time, and the workers were busy only 40%",
	} {
		if s.ReadWait = readWait; !strings.HasPrefix(s.Bottleneck(), want) {
			t.Errorf("got %q, want %q", s.Bottleneck(), want)
		}
	}
}

func TestReadWaitIsTheTimeWithoutRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loader := numberLoader(hooked{numbers(1, 100), sleeping(time.Second)}, ingest.Options{})
		if take(t, loader, 0, all); loader.Stats().ReadWait != 100*time.Second {
			t.Errorf("got %v", loader.Stats().ReadWait)
		}
	})
}

func storedStats() (s ingest.Stats) {
	check(json.Unmarshal(must(os.ReadFile("testdata/stats-v1.json")), &s))
	return s
}

func TestVersion1StatsAreReadAndWritten(t *testing.T) {
	if got := must(json.MarshalIndent(storedStats(), "", "\t")); string(got)+"\n" != string(must(os.ReadFile("testdata/stats-v1.json"))) {
		t.Errorf("wrote %s", got)
	}
	for _, newer := range []string{`{"version": 2}`, `{"version": 2, "records": "many"}`} {
		mentions(t, json.Unmarshal([]byte(newer), new(ingest.Stats)), "from a newer millrace")
	}
}

func TestStatsPrintForPeopleAndForBenchstat(t *testing.T) {
	const text = `epoch 2: 6000 records, 629 MiB, in 1.2s: 5000 records/s
  records dropped: 3; parts cut short: 1
  waited 130ms for the first batch; for the others p50 5ms, p90 7ms, p99 11.2ms, max 12.3ms
  scan 100ms (12 parts), read 150ms, transform 2.1s, consumer 100ms
  bottleneck: transform: the workers had work 88% of the time; more CPUs or a cheaper transform would help`
	const line = "BenchmarkIngest/my_data\t6000\t200000.0 ns/op\t550.00 MB/s\t5000 records/s\t130000000 first-batch-ns\t11200000 p99-wait-ns"
	if s := storedStats(); s.String() != text || s.Benchmark("my data\n") != line {
		t.Errorf("got\n%v\n%s", s, s.Benchmark("my data\n"))
	}
	if got := (ingest.Stats{}).String(); strings.Contains(got, "NaN") || !strings.Contains(got, "bottleneck: none") {
		t.Errorf("before any epoch: %s", got)
	}
}

func TestCompareTellsARegressionFromNoise(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	// The first epoch is slower than the rest, and each is off by 3% or so.
	run := func(speed float64) (epochs []ingest.Stats) {
		for _, rate := range []float64{5000, 8000, 8000, 8000, 8000} {
			epochs = append(epochs, ingest.Stats{Records: int64(rate * speed * (1 + 0.03*r.NormFloat64())), Elapsed: time.Second})
		}
		return epochs
	}
	for _, c := range []struct {
		speed       float64
		least, most int // alarms in 1,000 runs
	}{{1.5, 0, 0}, {1, 0, 10}, {0.8, 980, 1000}, {0, 1000, 1000}} {
		alarms := 0
		for range 1000 {
			if _, err := ingest.Compare(run(1), run(c.speed)); errors.Is(err, ingest.ErrSlower) {
				alarms++
			}
		}
		if alarms < c.least || alarms > c.most {
			t.Errorf("at %v of the speed: %d alarms", c.speed, alarms)
		}
	}
	_, err := ingest.Compare(nil, run(1))
	mentions(t, err, "no epochs")
	_, err = ingest.Compare(run(0), run(1))
	mentions(t, err, "baseline has no rate")
}
