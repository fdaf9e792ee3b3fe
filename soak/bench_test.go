package soak_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/soak"
	"github.com/millrace/millrace/soak/internal/measure"
)

// BenchmarkSampler reports the share of a core that an idle soak takes at one sample
// a second, with a folder, a journal and the verdict. The target is under 1%.
func BenchmarkSampler(b *testing.B) {
	for name, run := range map[string]func(soak.Options) (soak.Report, error){
		"Run": func(opts soak.Options) (soak.Report, error) {
			return soak.Run(b.Context(), func(ctx context.Context, _ int) error { return sleep(ctx, 500*time.Millisecond) }, opts)
		},
		"Watch": func(opts soak.Options) (soak.Report, error) {
			return soak.WatchCommand(b.Context(), exec.Command("sh", "-c", "for i in 1 2 3 4; do sleep 999 & done; wait"), opts)
		},
	} {
		b.Run(name, func(b *testing.B) {
			before := measure.CPUTime()
			for b.Loop() {
				must(run(soak.Options{Duration: 2 * time.Minute, Every: time.Second, Dirs: []string{"testdata"}, JournalDir: b.TempDir()}))
			}
			b.ReportMetric(100*float64(measure.CPUTime()-before)/float64(b.Elapsed()), "%core")
		})
	}
}

func BenchmarkJudgeCSV(b *testing.B) {
	for _, rows := range []int{600, 100_000, 1_000_000} {
		var text strings.Builder
		r := rand.New(rand.NewPCG(1, 0))
		for i := range rows {
			fmt.Fprintf(&text, "%d,%d\n", i, 1_000_000_000+i*100+r.IntN(10_000_000))
		}
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			for b.Loop() {
				soak.Judge(must(soak.ReadCSV(strings.NewReader(text.String()))))
			}
		})
	}
}
