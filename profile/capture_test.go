package profile_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/millrace/millrace/profile"
	"github.com/millrace/millrace/profile/profiletest"
)

func TestAnyNameIsSafeAsAPath(t *testing.T) {
	root := filepath.Join(t.TempDir(), "my profilés")
	cases := [][2]string{
		{"q17", "q17"},
		{"q17-2", "q17-2"},
		{"q17", "q17-3"},
		{"tpch/q1.sql", "tpch_q1.sql"},
		{"tpch q1.sql", "tpch_q1.sql-2"},
		{"../../up", "_._.._up"},
		{".control", "_control"},
		{"", "_"},
		{".", "_-2"},
		{"-rf $(x)\n\x00", "_rf___x___"},
		{"résumé", "résumé"},
		{strings.Repeat("é", 999), strings.Repeat("é", 50)},
	}
	for _, c := range cases {
		capture, err := profile.Record(t.Context(), profile.Path(root), c[0], nothing, new(profiletest.Recorder))
		if err != nil || capture.Dir() != filepath.Join(root, c[1]) {
			t.Errorf("%q went to %s, want %s: %v", c[0], capture.Dir(), c[1], err)
		}
	}
	if err := os.WriteFile(filepath.Join(root, "notes.txt"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	loaded, err := profile.Load(profile.Path(root))
	if err != nil || !slices.EqualFunc(loaded, cases, func(c *profile.Capture, want [2]string) bool { return c.Name == want[0] }) {
		t.Errorf("loaded %d of %d captures: %v", len(loaded), len(cases), err)
	}
}

func TestVersion1ManifestOpens(t *testing.T) {
	loaded, err := profile.Load(profile.Path("testdata/v1"))
	if err != nil || len(loaded) != 1 {
		t.Fatal(loaded, err)
	}
	c := loaded[0]
	if c.Name != "query 1" || !slices.Equal(workersOf(c), []int{0}) || !errors.Is(c.Failures[0], profile.ErrEmpty) || summarise(t, c, "cpu.pprof").Total != 1e9 {
		t.Errorf("got %+v", c)
	}
}

func TestNewerFormatsAreRefused(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"q/manifest.json", ".control/worker-0.json"} {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(`{"version": 2, "files": 7}`), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	_, loadErr := profile.Load(profile.Path(root))
	_, captureErr := open(t, profile.Path(root), profile.Options{Timeout: time.Millisecond}).Capture(t.Context(), "q", nothing)
	for _, err := range []error{loadErr, captureErr} {
		if err == nil || !strings.Contains(err.Error(), "newer version") {
			t.Error(err)
		}
	}
	if _, err := profile.Load(profile.Path(filepath.Join(root, "typo"))); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
}

func TestOutlierAndDifference(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := profiletest.NewFleet(t, 4)
		session := open(t, fleet.Dir, profile.Options{Workers: 4})
		take := func(function string, seconds ...int) *profile.Summary {
			c, err := session.Capture(t.Context(), "q", func(context.Context) error {
				for worker, s := range seconds {
					fleet.Recorders[worker].Spend(function, time.Duration(s)*time.Second)
				}
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
			return summarise(t, c, "cpu.pprof")
		}
		busy, idle := take("scan", 2, 2, 6, 2), take("join", 1, 1, 1)
		if want := (profile.Outlier{Worker: 2, Distance: 0.5, Function: "scan", Flat: 6e9, Others: 2e9}); *busy.Outlier != want {
			t.Errorf("got %+v", busy.Outlier)
		}
		if want := (profile.Outlier{Worker: 3, Distance: 1, Function: "join", Others: 1e9}); *idle.Outlier != want {
			t.Errorf("got %+v", idle.Outlier)
		}

		change, err := idle.Minus(busy)
		if err != nil {
			t.Fatal(err)
		}
		want := []profile.Function{{Name: "scan", Flat: -12e9, Cumulative: -12e9}, {Name: "join", Flat: 3e9, Cumulative: 3e9}}
		if !slices.Equal(change.Top(5), want) || change.Format(change.Total) != "-9s" {
			t.Errorf("got %+v", change)
		}
		if _, err := idle.Minus(&profile.Summary{Type: "inuse_space", Unit: "bytes"}); err == nil {
			t.Error("bytes were subtracted from time")
		}
	})
}
