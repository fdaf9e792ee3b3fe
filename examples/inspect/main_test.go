package main

import (
	"context"
	"encoding/json"
	"errors"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/ingest/mds"
)

func inspect(t *testing.T, args ...string) (status int, stdout, stderr string) {
	t.Helper()
	var out, notes strings.Builder
	status = program.Exec(t.Context(), args, &out, &notes)
	return status, out.String(), notes.String()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parseLines(text string) []any {
	var values []any
	for line := range strings.Lines(text) {
		var value any
		values = append(values, must(&value, json.Unmarshal([]byte(line), &value)))
	}
	return values
}

// The files in testdata/records were written by pyarrow, TensorFlow, Python's tarfile and Mosaic's MDSWriter.
func TestOtherWritersFilesReadToTheirRecords(t *testing.T) {
	expected := must(filepath.Glob("testdata/records/*/*.jsonl"))
	if len(expected) != 13 {
		t.Fatalf("found %q", expected)
	}
	for _, name := range expected {
		format := strings.Replace(filepath.Base(filepath.Dir(name)), "tar", "webdataset", 1)
		status, stdout, stderr := inspect(t, "-format", format, strings.TrimSuffix(name, ".jsonl"))
		if status != cli.Passed || !reflect.DeepEqual(parseLines(stdout), parseLines(string(must(os.ReadFile(name))))) {
			t.Errorf("%s: status %d, %s\n%.500s", name, status, stderr, stdout)
		}
	}
}

func TestFolders(t *testing.T) {
	dir := t.TempDir()
	must(0, os.CopyFS(dir, fstest.MapFS{"cat/1.jpg": {}, "dog/2.PNG": {}}))
	for path, want := range map[string]string{
		dir:          `{"path":"cat/1.jpg","class":"cat","label":0}` + "\n" + `{"path":"dog/2.PNG","class":"dog","label":1}` + "\n",
		dir + "/dog": `{"path":"2.PNG","class":null,"label":-1}` + "\n",
	} {
		if _, got, stderr := inspect(t, "-format", "folder", path); got != want {
			t.Errorf("got %s%s", got, stderr)
		}
	}
	must(0, os.WriteFile(filepath.Join(dir, "cover.jpg"), nil, 0o666))
	if status, _, stderr := inspect(t, "-format", "folder", dir); status != cli.Passed || !strings.Contains(stderr, "cover.jpg") {
		t.Errorf("an image in no class gave status %d, and %q", status, stderr)
	}
}

func TestArraysAndWhatJSONLacks(t *testing.T) {
	dir := t.TempDir()
	w := must(mds.Create(dir, []mds.Column{
		{Name: "a", Encoding: "ndarray"}, {Name: "b", Encoding: "float32"}, {Name: "c", Encoding: "json"},
	}, mds.WriterOptions{}))
	array := mds.Array{DType: mds.Int8, Shape: []int{2, 3}, Data: []byte{1, 2, 3, 4, 5, 255}}
	must(0, errors.Join(w.Write(array, math.NaN(), map[string]any{"k": nil}), w.Close()))
	if _, got, stderr := inspect(t, "-format", "mds", dir); got != `{"a":[[1,2,3],[4,5,-1]],"b":"NaN","c":{"k":null}}`+"\n" {
		t.Errorf("got %s%s", got, stderr)
	}
}

func TestDamageIsReportedAndTheRestPrinted(t *testing.T) {
	const whole = "testdata/records/tfrecord/train-00000-of-00001"
	data, damaged := must(os.ReadFile(whole)), filepath.Join(t.TempDir(), "damaged")
	data[20] ^= 1
	must(0, os.WriteFile(damaged, data, 0o666))
	_, want, _ := inspect(t, "-format", "tfrecord", whole)
	_, want, _ = strings.Cut(want, "\n")
	status, stdout, stderr := inspect(t, "-format", "tfrecord", damaged)
	if status != cli.BadUsage || stdout != want || !strings.Contains(stderr, "damaged: record 0") {
		t.Errorf("status %d, %s", status, stderr)
	}
}

func TestPixels(t *testing.T) {
	red, blue := color.RGBA{200, 10, 20, 255}, color.RGBA{30, 40, 250, 255}
	halves := image.NewPaletted(image.Rect(0, 0, 60, 30), color.Palette{red, blue})
	for row := range slices.Chunk(halves.Pix, 60) {
		copy(row[30:], slices.Repeat([]byte{1}, 30))
	}
	in, out := filepath.Join(t.TempDir(), "in.jpg"), filepath.Join(t.TempDir(), "out.png")
	f := must(os.Create(in))
	must(0, errors.Join(png.Encode(f, halves), f.Close()))
	for transform, want := range map[string][3]any{
		"none": {image.Pt(60, 30), red, blue}, "eval": {image.Pt(224, 224), red, blue}, "30, 0, 30, 30": {image.Pt(224, 224), blue, blue},
	} {
		if status, _, stderr := inspect(t, "-image", in, "-png", out, "-transform", transform); status != cli.Passed {
			t.Fatal(stderr)
		}
		f := must(os.Open(out))
		got := must(png.Decode(f))
		must(0, f.Close())
		size := got.Bounds().Size()
		if seen := [3]any{size, got.At(0, 0), got.At(size.X-1, size.Y-1)}; seen != want {
			t.Errorf("%s: got %v, want %v", transform, seen, want)
		}
	}
	if status, _, stderr := inspect(t, "-image", in, "-png", "main.go/out.png"); status != cli.BadUsage {
		t.Errorf("to a path that cannot be written: status %d, %s", status, stderr)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	must(0, os.Remove(out))
	status := program.Exec(ctx, []string{"-image", in, "-png", out}, t.Output(), t.Output())
	if _, err := os.Stat(out); status != cli.Interrupted || err == nil {
		t.Errorf("after Ctrl-C: status %d, and the file gives %v", status, err)
	}
}

func TestBadUsageAndUnreadableInput(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out.png")
	for want, args := range map[string][]string{
		"give either":    {},
		"in quotes":      {"-format", "mds", "a", "b"},
		"nowhere":        {"nowhere", "-format", "folder"},
		"none of":        {"-format", "zip", "a"},
		"no such file":   {"-format", "webdataset", "testdata/missing.tar"},
		"not a tar file": {"-format", "webdataset", "main.go"},
		"is not none":    {"-image", "main.go", "-png", out, "-transform", "1,2,3"},
		"main.go: ":      {"-image", "main.go", "-png", out},
	} {
		if status, stdout, stderr := inspect(t, args...); status != cli.BadUsage || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%q: status %d, %s", args, status, stderr)
		}
	}
}
