package main

import (
	"bytes"
	"context"
	"encoding/json"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/examples/internal/dataset"
	"github.com/millrace/millrace/ingest/ingesttest"
)

func TestMain(m *testing.M) {
	cluster.ServeIfWorker(task)
	os.Exit(m.Run())
}

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

const photoCount = 10

// photos writes a class folder below dir.
func photos(dir string) string {
	dir = filepath.Join(dir, "my photos é")
	return must(dir, os.CopyFS(dir, ingesttest.Photos(photoCount, 3, 1)))
}

func execute(t *testing.T, want int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, notes strings.Builder
	if got := program.Exec(t.Context(), args, &out, &notes); got != want {
		t.Fatalf("%q: exit status %d, want %d\n%s%s", args, got, want, &out, &notes)
	}
	return out.String(), notes.String()
}

// measured runs two epochs, and checks the keys that the peers' scripts print too.
func measured(t *testing.T, args ...string) {
	t.Helper()
	stdout, _ := execute(t, cli.Passed, append(args, "-json", "-epochs", "2")...)
	var got struct {
		Rows       int
		Rates      []float64 `json:"rows_per_second"`
		FirstBatch float64   `json:"first_batch_seconds"`
	}
	if err := json.Unmarshal([]byte(stdout), &got); err != nil || got.Rows != photoCount || len(got.Rates) != 2 || slices.Min(got.Rates) <= 0 || got.FirstBatch <= 0 {
		t.Errorf("%q printed %s (%v)", args, stdout, err)
	}
}

func TestEveryTransform(t *testing.T) {
	dir := photos(t.TempDir())
	for _, flags := range []string{"", "-transform eval -float -workers 3", "-transform none"} {
		measured(t, append(strings.Fields(flags), "-data", dir, "-format", "folder")...)
	}
}

func TestWithoutAFormatItComparesThemAllAndLeavesNoCopy(t *testing.T) {
	dir, temp := photos(t.TempDir()), t.TempDir()
	t.Setenv("TMPDIR", temp)
	stdout, _ := execute(t, cli.Passed, "-data", dir, "-epochs", "2")
	for _, format := range dataset.Formats {
		if !regexp.MustCompile(`(?m)^` + format + ` +10 +[\d.]+ s +\d+ \d+ +\w+$`).MatchString(stdout) {
			t.Errorf("no line for %s in\n%s", format, stdout)
		}
	}
	if left := must(os.ReadDir(temp)); len(left) > 0 {
		t.Errorf("left %v behind", left)
	}
}

func TestBenchstatGetsALineForEachEpoch(t *testing.T) {
	stdout, _ := execute(t, cli.Passed, "-data", photos(t.TempDir()), "-format", "folder", "-transform", "none", "-benchstat")
	line := func(epoch string) string {
		return `BenchmarkIngest/format=folder/transform=none/float=false/epoch=` + epoch + `\t10\t[\d.]+ ns/op.*\n`
	}
	if !regexp.MustCompile(`^` + line("first") + line("later") + line("later") + `$`).MatchString(stdout) {
		t.Errorf("got\n%s", stdout)
	}
}

func TestABaselineFailsOnlyASlowerRun(t *testing.T) {
	dir := t.TempDir()
	args := []string{"-data", photos(dir), "-format", "folder", "-epochs", "1", "-baseline"}
	execute(t, cli.Passed, append(args, "testdata/baseline-v1.json")...)

	own, _ := execute(t, cli.Passed, append(args, "", "-json")...)
	rates := regexp.MustCompile(`"rows_per_second": *\[[^\]]*\]`)
	for _, c := range []struct {
		file   string
		status int
		want   string
	}{
		{rates.ReplaceAllString(own, `"rows_per_second": [0.1]`), cli.Passed, "beside the baseline: +"},
		{rates.ReplaceAllString(own, `"rows_per_second": [1e12]`), cli.Failed, "slower than the baseline"},
		{`{"loader": "dali-folder", "rows_per_second": [1e12]}`, cli.Failed, "slower than the baseline"},
		{strings.Replace(own, `"train"`, `"eval"`, 1), cli.BadUsage, "has no rows_per_second for"},
		{`{"version": 2}`, cli.BadUsage, "newer readbench"},
		{`{"version": 2, "rows": []}`, cli.BadUsage, "newer readbench"},
		{"format  rows", cli.BadUsage, "not the -json output"},
	} {
		file := filepath.Join(dir, "baseline.json")
		must(0, os.WriteFile(file, []byte(c.file), 0o666))
		if stdout, stderr := execute(t, c.status, append(args, file)...); !strings.Contains(stdout+stderr, c.want) {
			t.Errorf("with %s: got %s%s, want %q", c.file, stdout, stderr, c.want)
		}
	}
}

func TestAWorkerMeasuresAndDrawsTheSameSheet(t *testing.T) {
	t.Chdir(t.TempDir())
	dir := photos(".")
	for _, backend := range []string{here, "local"} {
		measured(t, "-data", dir, "-format", "folder", "-backend", backend, "-sheet", backend+".png")
	}
	sheet := must(os.ReadFile("local.png"))
	if !bytes.Equal(sheet, must(os.ReadFile(here+".png"))) {
		t.Error("the sheets differ")
	}
	img := must(png.Decode(bytes.NewReader(sheet)))
	_, _, _, last := img.At(side+100, side+100).RGBA()
	_, _, _, beyond := img.At(2*side+100, side+100).RGBA()
	if size := img.Bounds().Size(); size.X != 8*side || size.Y != 2*side || last == 0 || beyond != 0 {
		t.Errorf("the sheet is %v, with alpha %d in the last tile and %d beyond it", size, last, beyond)
	}
}

func TestBadUsageAndUnreadableInputExitWith2(t *testing.T) {
	dir := photos(t.TempDir())
	damaged := t.TempDir()
	must(0, os.WriteFile(filepath.Join(damaged, "cut.jpg"), []byte("\xff\xd8\xff"), 0o666))
	for want, args := range map[string][]string{
		"-data is required":  {},
		"none of train":      {"-data", dir, "-transform", "blur"},
		"none of folder":     {"-data", dir, "-format", "csv"},
		"makes no pixels":    {"-data", dir, "-transform", "none", "-float"},
		"must be positive":   {"-data", dir, "-epochs", "0"},
		`-backend is "mars"`: {"-data", dir, "-backend", "mars"},
		"needs -backend":     {"-data", dir, "-slurm-partition", "gpu"},
		"can never fit":      {"-data", dir, "-backend", "local", "-workers", "100000"},
		"nowhere":            {"-data", filepath.Join(dir, "nowhere")},
		"cut.jpg: record 0":  {"-data", damaged, "-format", "folder"},
		"ingest: cut.jpg":    {"-data", damaged, "-format", "folder", "-backend", "local"},
	} {
		if _, stderr := execute(t, cli.BadUsage, args...); !strings.Contains(stderr, want) {
			t.Errorf("%q: got %s, want %q", args, stderr, want)
		}
	}
}

func TestASheetThatCannotBeWrittenDoesNotLoseTheMeasurement(t *testing.T) {
	stdout, stderr := execute(t, cli.BadUsage, "-data", photos(t.TempDir()), "-format", "folder", "-epochs", "1", "-sheet", "main.go/sheet.png")
	if !strings.Contains(stdout, "records/s") || !strings.Contains(stderr, "sheet.png") {
		t.Error(stdout, stderr)
	}
}

func TestAnInterruptIsNotTakenForBadInput(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, backend := range []string{here, "local"} {
		if got := program.Exec(ctx, []string{"-data", photos(t.TempDir()), "-backend", backend}, io.Discard, io.Discard); got != cli.Interrupted {
			t.Errorf("-backend %s: exit status %d", backend, got)
		}
	}
}
