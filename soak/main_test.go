package soak_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/millrace/millrace/soak"
	"github.com/millrace/millrace/soak/soaktest"
)

const (
	mib = 1 << 20
	day = 24 * time.Hour
)

func TestMain(m *testing.M) {
	if text := os.Getenv("SOAK_TEST_CHILD"); text != "" {
		var c child
		if err := json.Unmarshal([]byte(text), &c); err != nil {
			panic(err)
		}
		c.main()
		return
	}
	goleak.VerifyTestMain(m)
}

// A child is this binary, soaking a leak in a process of its own. It prints its report.
type child struct {
	Iterations int
	JournalDir string
	Spill      string // where it leaks files, in place of memory
	Bytes      int    // an iteration
	KillAt     int    // the iteration in which it gets SIGKILL
}

func (c child) command(t *testing.T, wrapper ...string) *exec.Cmd {
	t.Helper()
	args := slices.Concat(wrapper, os.Args[:1])
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "SOAK_TEST_CHILD="+string(must(json.Marshal(c))), "GORACE=atexit_sleep_ms=0")
	cmd.Stderr = t.Output()
	return cmd
}

func (c child) run(t *testing.T, wrapper ...string) (report soak.Report) {
	t.Helper()
	out, err := c.command(t, wrapper...).Output()
	if err != nil {
		t.Fatal(err)
	}
	check(t, json.Unmarshal(out, &report))
	return report
}

func (c child) main() {
	opts := soak.Options{Name: "child", Iterations: c.Iterations, JournalDir: c.JournalDir}
	if c.Spill != "" {
		opts.Dirs = []string{c.Spill}
	}
	var h hoard
	report, _ := soak.Run(context.Background(), func(_ context.Context, i int) error {
		switch {
		case i > 0 && i == c.KillAt:
			_ = must(os.FindProcess(os.Getpid())).Kill()
			select {}
		case c.Spill != "":
			return os.WriteFile(filepath.Join(c.Spill, fmt.Sprint("part-", i)), make([]byte, c.Bytes), 0o600)
		}
		h.keep(c.Bytes)
		return nil
	}, opts)
	fmt.Printf("%s", must(json.Marshal(report)))
}

// A hoard is memory that is never given back.
type hoard [][]byte

func (h *hoard) keep(bytes int) {
	block := make([]byte, bytes)
	for i := 0; i < bytes; i += 4096 {
		block[i] = 1
	}
	*h = append(*h, block)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func near(got, want float64) bool { return math.Abs(got-want) <= 0.05*math.Abs(want) }

func wantText(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := fmt.Sprint(got); !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// wantSeries returns the named series of the first subject, which must have the verdict.
func wantSeries(t *testing.T, report soak.Report, name string, verdict soak.Verdict) soak.Series {
	t.Helper()
	if len(report.Subjects) == 0 {
		t.Fatal("the report has no subject")
	}
	s, ok := report.Subjects[0].Lookup(name)
	if !ok || s.Finding.Verdict != verdict {
		t.Fatalf("%s is not %q:\n%s", name, verdict, report)
	}
	return s
}

func wantCause(t *testing.T, s soak.Series, part string) {
	t.Helper()
	if len(s.Causes) == 0 || !strings.Contains(s.Causes[0].Name, part) {
		t.Errorf("the first cause of %s is not %q: %v", s.Name, part, s.Causes)
	}
}

// script returns a probe of a metric in bytes, whose parts are named "part 0" and so on.
func script(name string, parts ...soaktest.Curve) *soaktest.Script {
	s := &soaktest.Script{Metric: soak.Metric{Name: name, Unit: soak.Bytes}, Parts: map[string]soaktest.Curve{}}
	for i, curve := range parts {
		s.Parts[fmt.Sprint("part ", i)] = curve
	}
	return s
}

// scripted returns options for a run in a bubble, of iterations of a minute.
func scripted(iterations int, probes ...soak.Probe) soak.Options {
	return soak.Options{Name: "subject", Iterations: iterations, Every: 20 * time.Second, OnlyProbes: true, Probes: probes}
}

func aMinute(ctx context.Context, _ int) error { return sleep(ctx, time.Minute) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
