package imagefolder_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/imagefolder"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/internal/formattest"
	"github.com/millrace/millrace/ingest/vision"
)

// tree makes a file of each name, holding its name, and a folder of each that ends in a slash.
func tree(names ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for _, name := range names {
		if dir, ok := strings.CutSuffix(name, "/"); ok {
			fsys[dir] = &fstest.MapFile{Mode: fs.ModeDir}
		} else {
			fsys[name] = &fstest.MapFile{Data: []byte(name)}
		}
	}
	return fsys
}

// describe gives the classes, then each image with its label.
func describe(t *testing.T, fsys fs.FS, opts imagefolder.Options) string {
	t.Helper()
	source, err := imagefolder.Open(t.Context(), fsys, opts)
	if err != nil {
		return err.Error()
	}
	words := []string{fmt.Sprint(source.Classes())}
	for i, part := range source.Parts() {
		words = append(words, fmt.Sprintf("%s=%d", part.Name, source.Label(i)))
	}
	return strings.Join(words, " ")
}

func TestPassesTheSuite(t *testing.T) {
	source := formattest.Must(imagefolder.Open(t.Context(), tree("b/2.png", "a/1.jpg", "b/1.jpg"), imagefolder.Options{}))
	ingesttest.TestSource(t, source, []vision.Image{
		{Data: []byte("a/1.jpg"), Label: 0}, {Data: []byte("b/1.jpg"), Label: 1}, {Data: []byte("b/2.png"), Label: 1},
	})
}

func TestLabels(t *testing.T) {
	type options = imagefolder.Options
	split := tree("train/cat/1.jpg", "train/cat/2.png", "train/dog/1.jpg", "train/eel/1.jpg", "val/eel/1.jpg", "val/empty/")
	for name, test := range map[string]struct {
		fsys fs.FS
		opts options
		want string
	}{
		"classes sort by code point": {
			tree("a/1.jpg", "B/1.jpg", "10/1.jpg", "9/1.jpg", "é/1.jpg", "a b/1.jpg", "a/z/1.jpg"),
			options{},
			"[10 9 B a a b é] 10/1.jpg=0 9/1.jpg=1 B/1.jpg=2 a/1.jpg=3 a/z/1.jpg=3 a b/1.jpg=4 é/1.jpg=5",
		},
		"a folder's files come before its folders": {
			tree("a/m/1.jpg", "a/z.jpg"), options{}, "[a] a/z.jpg=0 a/m/1.jpg=0",
		},
		"an empty class keeps its number": {tree("a/", "b/1.jpg"), options{}, "[a b] b/1.jpg=1"},
		"litter is passed over": {
			tree(".ipynb_checkpoints/1.jpg", "__MACOSX/a/1.jpg", ".DS_Store", "README.txt", "a/._1.jpg", "a/Thumbs.db",
				"a/.thumbs/1.jpg", "a/1.JPEG", "a/_DSC0001.Jpg", "_background/1.png"),
			options{},
			"[_background a] _background/1.png=0 a/1.JPEG=1 a/_DSC0001.Jpg=1",
		},
		"a flat folder":          {tree("2.jpg", "1.jpg", "notes/x.txt"), options{}, "[] 1.jpg=-1 2.jpg=-1"},
		"a folder":               {split, options{Path: "val/"}, "[eel empty] val/eel/1.jpg=0"},
		"a file":                 {split, options{Path: "val/eel/1.jpg"}, "[] val/eel/1.jpg=-1"},
		"a glob of files":        {split, options{Path: "train/*/*.png"}, "[cat] train/cat/2.png=0"},
		"a glob of classes":      {split, options{Path: "train/[de]*"}, "[dog eel] train/dog/1.jpg=0 train/eel/1.jpg=1"},
		"a glob that overlaps":   {split, options{Path: "val/**"}, "[eel empty] val/eel/1.jpg=0"},
		"a name like a glob":     {tree("x [1]/a/1.jpg"), options{Path: "x [1]"}, "[a] x [1]/a/1.jpg=0"},
		"other extensions":       {split, options{Path: "train", Extensions: []string{"PNG"}}, "[cat dog eel] train/cat/2.png=0"},
		"fixed classes":          {split, options{Path: "val", Classes: []string{"dog", "cat", "eel"}}, "[dog cat eel] val/eel/1.jpg=2"},
		"a class not among them": {split, options{Path: "train", Classes: []string{"cat"}}, `imagefolder: class "dog" is not among the 1 of Options.Classes`},
		"a class twice":          {split, options{Path: "val", Classes: []string{"eel", "eel"}}, `imagefolder: class "eel" is twice in Options.Classes`},
	} {
		if got := describe(t, test.fsys, test.opts); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, test.want)
		}
	}
}

func TestImagesBesideTheClasses(t *testing.T) {
	var log bytes.Buffer
	got := describe(t, tree("cover.jpg", "a/1.jpg"), imagefolder.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	if got != "[a] a/1.jpg=0" || !strings.Contains(log.String(), "cover.jpg") {
		t.Errorf("got %s, and logged %q", got, &log)
	}

	mostlyFlat := tree("1.jpg", "2.jpg", "rejected/3.jpg")
	_, err := imagefolder.Open(t.Context(), mostlyFlat, imagefolder.Options{})
	formattest.Mentions(t, err, `2 images, such as "1.jpg"`, `"*.*"`, `"*/*"`)
	for path, want := range map[string]string{"*.*": "[] 1.jpg=-1 2.jpg=-1", "*/*": "[rejected] rejected/3.jpg=0"} {
		if got := describe(t, mostlyFlat, imagefolder.Options{Path: path}); got != want {
			t.Errorf("following the advice %s gave %s", path, got)
		}
	}
}

func TestAnEmptyMatchSaysWhatWasLookedFor(t *testing.T) {
	_, err := imagefolder.Open(t.Context(), tree("a/1.heic"), imagefolder.Options{})
	formattest.Mentions(t, err, "no images (.jpg .jpeg .png", `"a/1.heic"`)
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v is not fs.ErrNotExist", err)
	}
}

func TestLinks(t *testing.T) {
	dir := t.TempDir()
	formattest.Check(os.CopyFS(dir, tree("store/1.jpg", "data/b/1.jpg")))
	for name, target := range map[string]string{"a": "../store", "b/2.jpg": "1.jpg", "b/3.jpg": "gone", "b/up": ".."} {
		formattest.Check(os.Symlink(target, filepath.Join(dir, "data", name)))
	}
	got := formattest.Read(t, formattest.Must(imagefolder.Open(t.Context(), os.DirFS(dir), imagefolder.Options{Path: "data"})))
	var files []string
	for _, image := range got.Values {
		files = append(files, fmt.Sprintf("%s=%d", image.Data, image.Label))
	}
	if want := []string{"store/1.jpg=0", "data/b/1.jpg=1", "data/b/1.jpg=1"}; !slices.Equal(files, want) {
		t.Errorf("got %q, want %q", files, want)
	}
	if len(got.Bad) != 1 || got.Bad[0].Part != "data/b/3.jpg" || !errors.Is(got.Bad[0], fs.ErrNotExist) {
		t.Errorf("the link that leads nowhere gave %v", got.Bad)
	}
}

func TestAnUnreadableOrOversizedFileIsOneBadRecord(t *testing.T) {
	fsys := ingesttest.FaultyFS(tree("a/1.jpg", "a/2.jpg", "a/much too large.jpg"), ingesttest.Fault{Path: "a/1.jpg", Offset: 3})
	source := formattest.Must(imagefolder.Open(t.Context(), fsys, imagefolder.Options{}))
	if fsys.BytesRead() != 0 {
		t.Errorf("listing read %d bytes", fsys.BytesRead())
	}
	epoch := formattest.Epochs(t, source, ingest.Options{MaxRecord: 10, Drop: ingest.Drop{Count: 2}},
		func(image vision.Image) (int64, error) { return image.Label, nil })
	if n := epoch(); n != 1 || fsys.OpenFiles() != 0 {
		t.Errorf("got %d records, and left %d files open", n, fsys.OpenFiles())
	}
}

func TestAgreesWithTorchvision(t *testing.T) {
	dir := t.TempDir()
	formattest.Check(os.CopyFS(dir, tree("a/1.jpg", "a/z.PNG", "a/m/1.jpg", "a/m-2/1.jpg", "a/m/n/1.jpg", "a b/1.webp",
		"B/10.jpg", "B/9.jpg", "B/x.txt", "é/1.jpeg", "cover.jpg")))
	want := formattest.Python(t, "torch", "testdata/list.py", dir)
	if got := describe(t, os.DirFS(dir), imagefolder.Options{}); got != strings.TrimSpace(want) {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}
