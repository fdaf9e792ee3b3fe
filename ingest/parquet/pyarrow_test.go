package parquet_test

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/millrace/millrace/ingest/parquet"
)

func sharedData(t *testing.T) string {
	t.Helper()
	dir := os.Getenv("MILLRACE_TESTDATA")
	if dir == "" {
		t.Skip("MILLRACE_TESTDATA is not set")
	}
	return dir
}

func readLines(t *testing.T, path string) []string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}

func jsonLines(t *testing.T, fsys fs.FS, opts parquet.Options) []string {
	t.Helper()
	var lines []string
	for _, row := range readAll[parquet.Row](t, fsys, opts) {
		line, err := json.Marshal(row)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, string(line))
	}
	return lines
}

// checkDigests compares the files of dir with what testdata/oracle.py found in them.
func checkDigests(t *testing.T, dir, digests string) {
	t.Helper()
	for _, want := range readLines(t, digests) {
		name, _, _ := strings.Cut(want, "\t")
		t.Run(name, func(t *testing.T) {
			for where, fsys := range mounts(dir) {
				sum, lines := sha256.New(), jsonLines(t, fsys, parquet.Options{Path: name})
				for _, line := range lines {
					fmt.Fprintln(sum, line)
				}
				if got := fmt.Sprintf("%s\t%d\t%x", name, len(lines), sum.Sum(nil)); got != want {
					t.Errorf("%s: got %s, want %s; the first rows are %.2000s", where, got, want, fmt.Sprint(lines))
				}
			}
		})
	}
}

// MILLRACE_PARQUET_CORPUS may name a larger folder with a digests.tsv from testdata/oracle.py.
func TestEveryEncodingGivesPyarrowsValues(t *testing.T) {
	dir := cmp.Or(os.Getenv("MILLRACE_PARQUET_CORPUS"), "testdata/encodings")
	checkDigests(t, dir, filepath.Join(dir, "digests.tsv"))
}

func TestOtherWritersFilesGivePyarrowsValues(t *testing.T) {
	checkDigests(t, filepath.Join(sharedData(t), "parquet-testing"), "testdata/parquet-testing.tsv")
}

func TestPublicFilesHaveTheirRowCounts(t *testing.T) {
	dir := sharedData(t)
	for _, line := range readLines(t, filepath.Join(dir, "parquet.tsv"))[1:] {
		name, want, _ := strings.Cut(line, "\t")
		rows, err := tryAll[parquet.Row](t, os.DirFS(dir), parquet.Options{Path: name})
		switch {
		case strings.Contains(name, "corrupt-checksum"):
			if !errors.Is(err, parquet.ErrChecksum) {
				t.Errorf("%s: got %v, want ErrChecksum", name, err)
			}
		case err != nil || want != "error" && fmt.Sprint(len(rows)) != want:
			t.Errorf("%s: got %d rows and %v, want %s", name, len(rows), err, want)
		}
	}
}

// pyarrow holds these in nanoseconds, which overflow for the third and the last.
func TestSparksDistantTimestamps(t *testing.T) {
	got := jsonLines(t, os.DirFS(sharedData(t)), parquet.Options{Path: "parquet-testing/int96_from_spark.parquet"})
	want := []string{
		`{"a":"2024-01-01T20:34:56.123456Z"}`, `{"a":"2024-01-01T01:00:00Z"}`, `{"a":"9999-12-31T03:00:00Z"}`,
		`{"a":"2024-12-30T23:00:00Z"}`, `{"a":null}`, `{"a":"290000-12-30T23:00:00Z"}`,
	}
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSampleRecords(t *testing.T) {
	samples, err := filepath.Glob(filepath.Join(sharedData(t), "records/parquet/*.jsonl"))
	if err != nil || len(samples) == 0 {
		t.Fatalf("found %d samples: %v", len(samples), err)
	}
	canonical := func(lines []string) []string {
		for i, line := range lines {
			var v any
			if err := json.Unmarshal([]byte(line), &v); err != nil {
				t.Fatal(err)
			}
			lines[i] = fmt.Sprintf("%#v", v)
		}
		return slices.Sorted(slices.Values(lines))
	}
	for _, sample := range samples {
		dir, name := filepath.Split(strings.TrimSuffix(sample, ".jsonl"))
		got := jsonLines(t, os.DirFS(dir), parquet.Options{Path: name})
		if diff := gocmp.Diff(canonical(readLines(t, sample)), canonical(got)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
