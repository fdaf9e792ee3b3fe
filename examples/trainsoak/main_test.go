package main

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/soak"
)

func TestMain(m *testing.M) {
	train = cluster.NewTask("train", asMember(heldTrainer))
	cluster.ServeIfWorker(train, serve)
	os.Exit(m.Run())
}

// holdName is a file in -out. If it is there, trainers stop after epoch 20 until they are interrupted.
const holdName = "hold"

func heldTrainer(ctx context.Context, m *member) (outcome, error) {
	if _, err := os.Stat(filepath.Join(m.Out, holdName)); err == nil {
		m.opts.Every = time.Millisecond
		m.opts.Progress = func(p soak.Progress) {
			if p.Done >= 20 {
				<-ctx.Done()
			}
		}
	}
	return runTrainer(ctx, m)
}

const fewPhotos = 200

// photoFolder has a name that would trip a shell or a glob.
func photoFolder(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "my photos [é]")
	if err := os.CopyFS(dir, ingesttest.Photos(fewPhotos, 4, 1)); err != nil {
		t.Fatal(err)
	}
	return dir
}

type execution struct {
	result
	status int
	stderr string
	report soak.Report
}

// execute runs the program with real workers, and reads the report if there is one.
func execute(ctx context.Context, t *testing.T, out string, args ...string) (e execution) {
	t.Helper()
	var stdout, stderr strings.Builder
	e.status = program.Exec(ctx, append([]string{"-json", "-out", out}, args...), &stdout, &stderr)
	e.stderr = stderr.String()
	if err := json.Unmarshal([]byte(stdout.String()), &e.result); err != nil {
		t.Fatalf("standard output %q: %v", &stdout, err)
	}
	if e.Report != "" {
		data, err := os.ReadFile(e.Report)
		if err == nil {
			err = json.Unmarshal(data, &e.report)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return e
}

func (e execution) subjects() (names []string) {
	for _, s := range e.report.Subjects {
		names = append(names, s.Name)
	}
	return names
}

func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it soaks for seconds")
	}
}

func TestTheDefaultRunPasses(t *testing.T) {
	skipIfShort(t)
	out := t.TempDir()
	e := execute(t.Context(), t, out)
	if e.Verdict == soak.Growing {
		// A verdict is statistical, and may be wrong once in hundreds of runs. A leak shows every time.
		t.Logf("running again after:\n%s", e.report)
		e = execute(t.Context(), t, out)
	}
	if e.status != cli.Passed || e.Verdict.Failed() || !strings.Contains(e.stderr, "generated photos") {
		t.Fatalf("exit status %d: %s\n%s", e.status, e.stderr, e.report)
	}
	if got, want := e.subjects(), []string{"driver", "trainer 0", "trainer 1"}; !slices.Equal(got, want) {
		t.Errorf("subjects %q, want %q", got, want)
	}
	if e.Images != 50*generatedPhotos {
		t.Errorf("%d images, want %d", e.Images, 50*generatedPhotos)
	}
	for _, name := range []string{"dir_bytes:job", "dir_files:job"} { // however far apart the trainers finish
		s, _ := e.report.Subjects[0].Lookup(name)
		if growth := s.Points[len(s.Points)-1].Value - s.Points[len(s.Points)/2].Value; growth >= s.MinGrowth {
			t.Errorf("finishing added %v to %s, and %v counts as a leak", growth, name, s.MinGrowth)
		}
	}
	left, _ := filepath.Glob(filepath.Join(out, "*"))
	if len(left) != 4 || !slices.Contains(left, filepath.Join(out, "report.html")) {
		t.Errorf("it left %q, want the four forms of the report", left)
	}
}

func TestEachLeakFailsAndIsNamed(t *testing.T) {
	skipIfShort(t)
	photos := photoFolder(t)
	for kind, want := range map[string]struct{ series, cause string }{
		"heap":      {"heap", "keepBuffer"},
		"goroutine": {"goroutines", "waitForEver"},
		"fd":        {"descriptors", "scratch"},
		"disk":      {"dir_bytes", "spill"},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			e := execute(t.Context(), t, t.TempDir(), "-data", photos, "-epochs", "40", "-workers", "1", "-cpus", "1", "-leak", kind)
			if e.status != cli.Failed || e.Verdict != soak.Growing || !strings.Contains(e.stderr, want.series) {
				t.Fatalf("exit status %d, %s: %s", e.status, e.Verdict, e.stderr)
			}
			if !slices.ContainsFunc(e.report.Subjects[1].Series, func(s soak.Series) bool {
				return s.Kind() == want.series && len(s.Causes) > 0 && strings.Contains(s.Causes[0].Name, want.cause)
			}) {
				t.Errorf("%s is not the cause of %s:\n%s", want.cause, want.series, e.report)
			}
		})
	}
}

func TestLoadersFeedTrainersAndAllAreJudgedAndProfiled(t *testing.T) {
	e := execute(t.Context(), t, t.TempDir(), "-data", photoFolder(t), "-epochs", "3", "-loaders", "2", "-workers", "3", "-profile")
	want := []string{"driver", "loader 0", "loader 1", "trainer 0", "trainer 1", "trainer 2"}
	if got := e.subjects(); !slices.Equal(got, want) || e.Images != 3*fewPhotos {
		t.Fatalf("%d images and subjects %q, want %d and %q: %s", e.Images, got, 3*fewPhotos, want, e.stderr)
	}
	if files, _ := filepath.Glob(filepath.Join(e.Profiles, "*.cpu.pprof")); len(files) != 5+1 {
		t.Errorf("profiles %q, want one for each process and the merged one", files)
	}
}

func TestAnInterruptedRunGoesOnAndRepeatsNoImage(t *testing.T) {
	skipIfShort(t)
	out, args := t.TempDir(), []string{"-data", photoFolder(t), "-epochs", "50"}
	hold := filepath.Join(out, holdName)
	if err := os.WriteFile(hold, nil, 0o666); err != nil {
		t.Fatal(err)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	go func() {
		defer interrupt()
		for tick := time.Tick(time.Millisecond); ctx.Err() == nil; <-tick {
			epochs, _ := os.ReadFile(plan{Out: out}.work(progressName))
			if _, err := os.Stat(plan{Out: out}.work("journals", "driver.soak")); err == nil && len(epochs) > 1 {
				return
			}
		}
	}()
	if e := execute(ctx, t, out, args...); e.status != cli.Interrupted || !e.Verdict.Failed() {
		t.Fatalf("exit status %d, %s: %s", e.status, e.Verdict, e.stderr)
	}
	if e := execute(t.Context(), t, out, append(args, "-workers", "3")...); e.status != cli.BadUsage {
		t.Errorf("with other flags: exit status %d: %s", e.status, e.stderr)
	}
	small := filepath.Join(t.TempDir(), "small.yaml")
	if err := os.WriteFile(small, []byte("groups: [{name: a, cpu: 1, memory: 1MiB}]"), 0o666); err != nil {
		t.Fatal(err)
	}
	if e := execute(t.Context(), t, out, append(args, "-nodes", small)...); e.status != cli.BadUsage { // which must not lose the work
		t.Errorf("on a node that is too small: exit status %d: %s", e.status, e.stderr)
	}
	if err := os.Remove(hold); err != nil {
		t.Fatal(err)
	}
	e := execute(t.Context(), t, out, args...)
	if e.Images != 50*fewPhotos || len(e.report.Subjects[1].Restarts) != 1 {
		t.Errorf("%d images, want %d after one restart: %s\n%s", e.Images, 50*fewPhotos, e.stderr, e.report)
	}
}

func TestARunWithoutOutLeavesNothingButItsReport(t *testing.T) {
	photos, temporary := photoFolder(t), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	matches := func(pattern string) []string {
		names, _ := filepath.Glob(filepath.Join(temporary, pattern))
		return names
	}
	status := program.Exec(t.Context(), []string{"-data", photos, "-gpus", "1000"}, t.Output(), t.Output())
	if left := matches("*"); status != cli.BadUsage || left != nil {
		t.Fatalf("a run that cannot fit: exit status %d, left %q", status, left)
	}

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	go func() {
		defer interrupt()
		for ctx.Err() == nil && matches("*/*/journals/driver*") == nil {
			time.Sleep(time.Millisecond)
		}
	}()
	status = program.Exec(ctx, []string{"-data", photos, "-epochs", "100000"}, t.Output(), t.Output())
	if left := matches("*/*"); status != cli.Interrupted || len(left) != 4 || !slices.Equal(left, matches("*/report.*")) {
		t.Errorf("after Ctrl-C: exit status %d, left %q", status, left)
	}
}

func TestABadPhotoFailsTheRunAndIsNamed(t *testing.T) {
	photos := photoFolder(t)
	if err := os.WriteFile(filepath.Join(photos, "class001", "broken.jpg"), []byte("<html>"), 0o666); err != nil {
		t.Fatal(err)
	}
	if e := execute(t.Context(), t, t.TempDir(), "-data", photos); e.status != cli.Failed || !strings.Contains(e.stderr, "class001/broken.jpg") {
		t.Errorf("exit status %d: %s", e.status, e.stderr)
	}
}

func TestBadUsageIsRefusedAndLeavesNothing(t *testing.T) {
	for message, args := range map[string][]string{
		"-epochs":        {"-epochs", "0"},
		"negative":       {"-gpus", "NaN"},
		"goroutine":      {"-leak", "water"},
		"needs -data":    {"-format", "parquet"},
		"nowhere":        {"-data", "nowhere"},
		"no-nodes.yaml":  {"-nodes", "no-nodes.yaml"},
		"no trainer":     {"-loaders", "3", "-workers", "2"},
		"GPU":            {"-gpus", "4096"},
		"local, slurm o": {"-backend", "ray"},
	} {
		out := t.TempDir()
		e := execute(t.Context(), t, out, args...)
		if left, _ := os.ReadDir(out); e.status != cli.BadUsage || !strings.Contains(e.stderr, message) || len(left) > 0 {
			t.Errorf("%q: exit status %d, left %v: %s", args, e.status, left, e.stderr)
		}
	}
}
