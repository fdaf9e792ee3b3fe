package listing_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/internal/listing"
)

var tars = listing.Kind{What: "tar files", Accept: func(base string) bool { return strings.HasSuffix(base, ".tar") }}

func tree(names ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for _, name := range names {
		fsys[name] = &fstest.MapFile{Data: []byte(name)}
	}
	return fsys
}

func names(files []listing.File) []string {
	var names []string
	for _, f := range files {
		names = append(names, f.Name)
	}
	return names
}

func TestFindTakesAFileAFolderOrAGlob(t *testing.T) {
	fsys := tree("a/s-08.tar", "a/s-09.tar", "a/s-10.tar", "a/._s-08.tar", "a/_tmp/x.tar", "a/notes.txt",
		"a-1/deep/y.tar", "odd [1]/z.tar")
	a := "a/s-08.tar|a/s-09.tar|a/s-10.tar"
	for pattern, want := range map[string]string{
		"":                 "a-1/deep/y.tar|" + a + "|odd [1]/z.tar",
		"./a/":             a,
		"a/*":              a,
		"a/**":             a,
		"a*":               "a-1/deep/y.tar|" + a,
		"**/[xy].tar":      "a-1/deep/y.tar",
		"a/notes.txt":      "a/notes.txt",
		"a/_tmp":           "a/_tmp/x.tar",
		"a/_t*/*.tar":      "a/_tmp/x.tar",
		"odd [1]":          "odd [1]/z.tar",
		"a/s-{09..10}.tar": "a/s-09.tar|a/s-10.tar",
		"a/s-{08,10}.tar":  "a/s-08.tar|a/s-10.tar",
		"{a-1/deep,b}/*":   "a-1/deep/y.tar",
		"*/deep/y.tar":     "a-1/deep/y.tar",
		"**/_tmp/*":        "a/_tmp/x.tar",
		`odd \[1\]/*.tar`:  "odd [1]/z.tar",
		"o*/**/*.tar":      "odd [1]/z.tar",
	} {
		files, err := listing.Find(t.Context(), fsys, pattern, tars)
		if got := strings.Join(names(files), "|"); err != nil || got != want {
			t.Errorf("%q: got %s, %v; want %s", pattern, got, err, want)
		}
	}
}

func TestFindSaysWhatItLookedFor(t *testing.T) {
	fsys := tree("a/notes.txt", "s-0.tar")
	for pattern, want := range map[string]string{
		"a":            `no tar files in "a" (other files are there, such as "a/notes.txt")`,
		"b/*.tar":      `no tar files match "b/*.tar"`,
		"b.tar":        "b.tar",
		"s-{0..1}.tar": "s-1.tar",
	} {
		_, err := listing.Find(t.Context(), fsys, pattern, tars)
		if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want %s", pattern, err, want)
		}
	}
	for pattern, want := range map[string]string{
		"/a": "relative", "../a": "relative", "[": "syntax", "{0..9999}{0..9999}": "more than",
	} {
		if _, err := listing.Find(t.Context(), fsys, pattern, tars); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v; want %s", pattern, err, want)
		}
	}
}

func TestFindFollowsLinksButNotLoops(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, tree("store/x.tar", "data/y.tar")); err != nil {
		t.Fatal(err)
	}
	for name, target := range map[string]string{"more": "../store", "z.tar": "y.tar", "loop": ".", "stale": "gone"} {
		if err := os.Symlink(target, filepath.Join(dir, "data", name)); err != nil {
			t.Fatal(err)
		}
	}
	for _, pattern := range []string{"data", "data/**", "data/**/*.tar"} {
		files, err := listing.Find(t.Context(), os.DirFS(dir), pattern, tars)
		if want := []string{"data/more/x.tar", "data/y.tar", "data/z.tar"}; err != nil || !slices.Equal(names(files), want) {
			t.Fatalf("%s: got %v, %v; want %v", pattern, files, err, want)
		}
		if files[2].Size != files[1].Size {
			t.Errorf("%s: the link has size %d, its target %d", pattern, files[2].Size, files[1].Size)
		}
	}

	if err := os.Symlink("gone", filepath.Join(dir, "data", "lost.tar")); err != nil {
		t.Fatal(err)
	}
	if _, err := listing.Find(t.Context(), os.DirFS(dir), "data", tars); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a shard whose link leads nowhere gave %v", err)
	}
}

func TestAPipeIsRefusedWithoutOpeningIt(t *testing.T) {
	_, err := listing.Find(t.Context(), fstest.MapFS{"x.tar": {Mode: fs.ModeNamedPipe}}, "x.tar", tars)
	if err == nil || !strings.Contains(err.Error(), "x.tar is a pipe") {
		t.Errorf("got %v", err)
	}
}

func TestANameThatIsNotUTF8IsNamedAsTheCause(t *testing.T) {
	for _, pattern := range []string{"", "*/*.tar", "caf\xe9"} {
		_, err := listing.Find(t.Context(), tree("caf\xe9/x.tar"), pattern, tars)
		if !errors.Is(err, fs.ErrInvalid) || !strings.Contains(err.Error(), `"caf\xe9" is not UTF-8`) {
			t.Errorf("%q: got %v", pattern, err)
		}
	}
}

// Doublestar's own Match is the definition of a glob, for names that are not hidden.
func TestAGlobFindsWhatItMatchesAndAllBelow(t *testing.T) {
	all := []string{"a/a/a.tar", "a/a/b/b.tar", "a/b.tar", "ab/b/a.tar", "b.tar", "b/ab.tar"}
	elements := []string{"*", "**", "a", "b", "a*", "?", "[ab]", "{a,ab}", "{a/a,b}", "*.tar", "b.tar"}
	for _, first := range elements {
		for _, second := range elements {
			for _, third := range append(elements, "") {
				pattern := path.Join(first, second, third)
				want := slices.DeleteFunc(slices.Clone(all), func(name string) bool {
					for name != "." && !matches(pattern, name) {
						name = path.Dir(name)
					}
					return name == "."
				})
				files, err := listing.Find(t.Context(), tree(all...), pattern, tars)
				if !slices.Equal(names(files), want) || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
					t.Errorf("%s: got %v, %v; want %v", pattern, names(files), err, want)
				}
			}
		}
	}
}

// matches differs from doublestar in that "x.tar/**" does not match the file x.tar, as in a shell.
func matches(pattern, name string) bool {
	if strings.HasSuffix(pattern, "/**") {
		pattern += "/*"
	}
	return doublestar.MatchUnvalidated(pattern, name)
}

func TestFindStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	cause := errors.New("enough")
	cancel(cause)
	if _, err := listing.Find(ctx, tree("x.tar"), "", tars); !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}

func TestOpenRefusesARewrittenFile(t *testing.T) {
	fsys := tree("x.tar")
	files, err := listing.Find(t.Context(), fsys, "", tars)
	if err != nil {
		t.Fatal(err)
	}
	f, err := listing.Open(t.Context(), fsys, files[0])
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	fsys["x.tar"].ModTime = time.Unix(1, 0)
	if _, err := listing.Open(t.Context(), fsys, files[0]); !errors.Is(err, ingest.ErrChanged) {
		t.Errorf("got %v", err)
	}
}

func TestFingerprintsFollowContentNotTime(t *testing.T) {
	edited := func(at int) *fstest.MapFile {
		data := make([]byte, 5000)
		data[at] = 1
		return &fstest.MapFile{Data: data, ModTime: time.Unix(int64(at), 0)}
	}
	fsys := fstest.MapFS{"a.tar": edited(0), "b.tar": edited(0), "c.tar": edited(1), "d.tar": edited(4998), "e.tar": edited(4999)}
	fsys["b.tar"].ModTime = time.Unix(99, 0)
	files, err := listing.Find(t.Context(), fsys, "", tars)
	if err != nil {
		t.Fatal(err)
	}
	prints, err := listing.Fingerprints(t.Context(), fsys, files)
	if err != nil || prints[0] != prints[1] || len(slices.Compact(slices.Clone(prints))) != 4 {
		t.Errorf("got %q, %v; want only the first two alike", prints, err)
	}
}

// FuzzFind wants any pattern refused, or resolved to files that exist.
func FuzzFind(f *testing.F) {
	for _, pattern := range []string{"a/**/*.tar", "a/s-{08..10}.tar", `{a/b,[^a]\\}/?`, "../x"} {
		f.Add(pattern)
	}
	fsys := tree("a/s-08.tar", "a/s-09.tar", "a/s-10.tar", "a/b/c/x.tar", "a/_t/x.tar", "odd [1]/z.tar")
	f.Fuzz(func(t *testing.T, pattern string) {
		files, err := listing.Find(t.Context(), fsys, pattern[:min(len(pattern), 20)], tars)
		for _, file := range files {
			if fsys[file.Name] == nil || err != nil {
				t.Errorf("found %q, with the error %v", file.Name, err)
			}
		}
	})
}
