package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/profile"
)

func TestMain(m *testing.M) {
	cluster.ServeIfWorker(task)
	os.Exit(m.Run())
}

func execute(t *testing.T, want int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	if got := program.Exec(t.Context(), args, &out, &errs); got != want {
		t.Fatalf("%q: exit status %d, want %d\n%s%s", args, got, want, &out, &errs)
	}
	return out.String(), errs.String()
}

func decoded(t *testing.T, args ...string) []result {
	t.Helper()
	stdout, _ := execute(t, cli.Passed, append([]string{"-json"}, args...)...)
	var got struct{ Captures []result }
	if err := json.Unmarshal([]byte(stdout), &got); err != nil {
		t.Fatal(err)
	}
	return got.Captures
}

func TestEachQueryShowsItsOwnFunctionAndNoneOfTheOthers(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2 * runtime.NumCPU())) // as under a quota of one CPU, where Go takes two
	out := filepath.Join(t.TempDir(), "my profilés")
	stdout, _ := execute(t, cli.Passed, "-workers", "3", "-out", out)
	captures, err := profile.Load(profile.Path(out))
	if err != nil || len(captures) != len(queries) {
		t.Fatalf("%d captures: %v", len(captures), err)
	}
	for _, c := range captures {
		s, err := c.Summary("cpu.pprof")
		if err != nil {
			t.Fatal(err)
		}
		for i, f := range s.Functions {
			if own := strings.HasSuffix(f.Name, "."+c.Name+"Rows"); own != (i == 0) || !own && strings.HasSuffix(f.Name, "Rows") {
				t.Errorf("%s has %s in place %d", c.Name, f.Name, i)
			}
		}
		files, _ := filepath.Glob(filepath.Join(out, c.Name, "*.cpu.pprof"))
		if len(files) != 3+1 || !strings.Contains(stdout, s.Functions[0].Name) {
			t.Errorf("%s wrote %v and printed\n%s", c.Name, files, stdout)
		}
	}
	if left, _ := filepath.Glob(filepath.Join(out, ".job-*")); left != nil {
		t.Errorf("left %v", left)
	}
}

func TestSuiteIsOneCaptureOfAllThree(t *testing.T) {
	got := decoded(t, "-workers", "1", "-suite", "-out", t.TempDir())
	for _, q := range queries {
		if len(got) != 1 || !slices.ContainsFunc(got[0].Summary.Functions, func(f profile.Function) bool { return strings.HasSuffix(f.Name, q.name+"Rows") }) {
			t.Errorf("no %s in %v", q.name, got)
		}
	}
}

func TestCommandUnderPerf(t *testing.T) {
	if out, err := exec.Command("perf", "record", "-B", "-N", "-o", filepath.Join(t.TempDir(), "probe"), "true").CombinedOutput(); err != nil {
		t.Skipf("perf cannot record here: %v\n%s", err, out)
	}
	got := decoded(t, "-workers", "1", "-for", "200ms", "-out", t.TempDir(), "--", "awk", "BEGIN { for (;;) x++ }")
	for i, q := range queries {
		if r := got[i]; r.Name != q.name || len(r.PerfTop) == 0 || !strings.Contains(r.PerfTop[0], "awk") {
			t.Errorf("got %+v", r)
		}
	}
	_, stderr := execute(t, cli.Failed, "-workers", "1", "-for", "1m", "-out", t.TempDir(), "--", "sh", "-c", "read query; exit 3")
	if !strings.Contains(stderr, "exit status 3") {
		t.Error(stderr)
	}
}

func TestBadUsage(t *testing.T) {
	for want, args := range map[string][]string{
		"-out is required":   {"-out", ""},
		"at least 1":         {"-workers", "0"},
		`is "gdb"`:           {"-recorder", "gdb"},
		"only perf and nsys": {"-recorder", "cpu", "--", "true"},
		"needs a command":    {"-recorder", "nsys"},
		"can never fit":      {"-cpus", "100000"},
		"not found":          {"--", "no-such-program"},
		"not a directory":    {"-out", "main.go/profiles"},
	} {
		if _, stderr := execute(t, cli.BadUsage, append([]string{"-out", t.TempDir()}, args...)...); !strings.Contains(stderr, want) {
			t.Errorf("%q printed %s", args, stderr)
		}
	}
}
