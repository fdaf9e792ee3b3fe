package dataset_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/millrace/millrace/examples/internal/dataset"
	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/ingesttest"
	"github.com/millrace/millrace/ingest/mds"
	"github.com/millrace/millrace/ingest/tfrecord"
	"github.com/millrace/millrace/ingest/vision"
	"github.com/millrace/millrace/ingest/webdataset"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		panic(err)
	}
}

func open(tb testing.TB, spec dataset.Spec) *dataset.Dataset {
	tb.Helper()
	d, err := dataset.Open(tb.Context(), spec)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { check(d.Close()) })
	return d
}

func images(tb testing.TB, d *dataset.Dataset, opts ingest.Options) []vision.Image {
	tb.Helper()
	var all []vision.Image
	for batch, err := range must(dataset.NewLoader(d, ingest.Slices[vision.Image](), opts)).Epoch(tb.Context(), 0) {
		if err != nil {
			tb.Fatal(err)
		}
		all = append(all, batch.Data...)
	}
	return all
}

// everyFormat writes a folder of photos, under a name that is easily taken for a glob, and converts it.
func everyFormat(tb testing.TB, photos fs.FS) (specs []dataset.Spec) {
	tb.Helper()
	dir := filepath.Join(tb.TempDir(), "größe [1]")
	check(os.CopyFS(filepath.Join(dir, dataset.Folder), photos))
	folder := open(tb, dataset.Spec{Path: filepath.Join(dir, dataset.Folder)})
	for _, format := range dataset.Formats {
		specs = append(specs, must(folder.Convert(tb.Context(), format, filepath.Join(dir, format))))
	}
	return specs
}

func TestEveryFormatHoldsTheSameImages(t *testing.T) {
	specs := everyFormat(t, ingesttest.Photos(12, 3, 1))
	want := images(t, open(t, specs[0]), ingest.Options{})
	if len(want) != 12 || want[11].Label != 2 {
		t.Fatalf("the folder has %d images", len(want))
	}
	for _, spec := range specs {
		for _, path := range []string{spec.Path, spec.Path + "/", spec.Path + "/*"} {
			d := open(t, dataset.Spec{Path: path, Format: spec.Format})
			if !reflect.DeepEqual(images(t, open(t, d.Spec), ingest.Options{}), want) {
				t.Errorf("%s differs from the folder", path)
			}
		}
		if _, err := open(t, specs[0]).Convert(t.Context(), spec.Format, spec.Path); spec.Format != dataset.Folder && !errors.Is(err, fs.ErrExist) {
			t.Errorf("converting over %s gave %v", spec.Format, err)
		}
	}
}

// write stores records, each a list of names and values, in a format. Values are []byte, string or int.
func write(t *testing.T, format string, records ...[]any) string {
	t.Helper()
	dir := t.TempDir()
	switch format {
	case dataset.TFRecord:
		w := must(tfrecord.Create(dir, tfrecord.WriterOptions{}))
		for _, record := range records {
			var b tfrecord.Builder
			for field := range slices.Chunk(record, 2) {
				if n, ok := field[1].(int); ok {
					b.Int64s(field[0].(string), int64(n))
				} else {
					b.Bytes(field[0].(string), fmt.Appendf(nil, "%s", field[1]))
				}
			}
			check(w.Write(b.Example()))
		}
		check(w.Close())
	case dataset.WebDataset:
		w := must(webdataset.Create(dir, webdataset.WriterOptions{}))
		for i, record := range records {
			var fields []webdataset.Field
			for field := range slices.Chunk(record, 2) {
				data, ok := field[1].([]byte)
				if !ok {
					data = fmt.Appendln(nil, field[1])
				}
				fields = append(fields, webdataset.Field{Name: field[0].(string), Data: data})
			}
			check(w.Write(fmt.Sprint(i), fields...))
		}
		check(w.Close())
	case dataset.MDS:
		var columns []mds.Column
		for field := range slices.Chunk(records[0], 2) {
			encoding := map[string]string{"[]uint8": "bytes", "string": "str", "int": "int"}[fmt.Sprintf("%T", field[1])]
			columns = append(columns, mds.Column{Name: field[0].(string), Encoding: encoding})
		}
		w := must(mds.Create(dir, columns, mds.WriterOptions{}))
		for _, record := range records {
			var values []any
			for field := range slices.Chunk(record, 2) {
				values = append(values, field[1])
			}
			check(w.Write(values...))
		}
		check(w.Close())
	case dataset.Parquet:
		group := parquetgo.Group{}
		var rows []map[string]any
		for _, record := range records {
			row := map[string]any{}
			for field := range slices.Chunk(record, 2) {
				row[field[0].(string)] = field[1]
				group[field[0].(string)] = map[string]parquetgo.Node{
					"[]uint8": parquetgo.Leaf(parquetgo.ByteArrayType), "string": parquetgo.String(), "int": parquetgo.Int(64),
				}[fmt.Sprintf("%T", field[1])]
			}
			rows = append(rows, row)
		}
		check(parquetgo.WriteFile(filepath.Join(dir, "x.parquet"), rows, parquetgo.NewSchema("x", group)))
	}
	return dir
}

func TestFields(t *testing.T) {
	file, pixels := []byte("file"), []byte("rgbRGB")
	for name, test := range map[string]struct {
		records [][]any
		spec    dataset.Spec
		want    string
	}{
		"text labels": {
			[][]any{{"image", file, "label", "n02"}, {"image", file, "label", "n01"}, {"image", file, "label", "n02"}},
			dataset.Spec{},
			"[n01 n02] file 0x0=1 file 0x0=0 file 0x0=1",
		},
		"given classes": {[][]any{{"image", file, "label", "b"}}, dataset.Spec{Classes: []string{"a", "b"}}, "[a b] file 0x0=1"},
		"no label":      {[][]any{{"jpg", file}}, dataset.Spec{}, "[] file 0x0=-1"},
		"raw pixels":    {[][]any{{"image", pixels, "height", 1, "width", 2, "cls", 7}}, dataset.Spec{}, "[] rgbRGB 2x1=7"},
		"a sized file":  {[][]any{{"image", file, "height", 1, "width", 2, "cls", 7}}, dataset.Spec{}, "[] file 0x0=7"},
		"named fields": {
			[][]any{{"image", pixels, "x", file, "label", 1, "y", 2}}, dataset.Spec{ImageField: "x", LabelField: "y"}, "[] file 0x0=2",
		},
		"no usual name":   {[][]any{{"x", file}}, dataset.Spec{}, `["x"] has a usual name for an image: give -image-field`},
		"a missing image": {[][]any{{"zebra", file}}, dataset.Spec{ImageField: "typo"}, "zebra"},
		"a missing label": {[][]any{{"image", file, "zebra", 1}}, dataset.Spec{LabelField: "typo"}, "zebra"},
	} {
		for _, format := range dataset.Formats[1:] {
			test.spec.Format, test.spec.Path = format, write(t, format, test.records...)
			d, err := dataset.Open(t.Context(), test.spec)
			if err != nil {
				if strings.Contains(test.want, "=") || !strings.Contains(err.Error(), test.want) {
					t.Errorf("%s, %s: got %v, want %s", name, format, err, test.want)
				}
				continue
			}
			words := []string{fmt.Sprint(d.Spec.Classes)}
			for _, image := range images(t, d, ingest.Options{}) {
				words = append(words, fmt.Sprintf("%s %dx%d=%d", image.Data, image.Width, image.Height, image.Label))
			}
			if got := strings.Join(words, " "); got != test.want {
				t.Errorf("%s, %s: got %s, want %s", name, format, got, test.want)
			}
		}
	}
}

func TestAWebDatasetMayMixKindsOfImage(t *testing.T) {
	path := write(t, dataset.WebDataset, []any{"png", []byte("1")}, []any{"jpg", []byte("2")})
	if got := images(t, open(t, dataset.Spec{Path: path, Format: dataset.WebDataset}), ingest.Options{}); len(got) != 2 {
		t.Errorf("got %v", got)
	}
}

func TestAHuggingFaceFileByARelativePath(t *testing.T) {
	d := open(t, dataset.Spec{Path: "../../inspect/testdata/records/parquet/huggingface-image.parquet", Format: dataset.Parquet})
	t.Chdir(t.TempDir())
	if got := images(t, open(t, d.Spec), ingest.Options{}); len(got[1].Data) != 24 || got[1].Label != 1 {
		t.Errorf("got %v", got)
	}
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	for want, spec := range map[string]dataset.Spec{
		`format "tar" is none of folder, `: {Path: dir, Format: "tar"},
		"no path":                          {},
		dir + ": imagefolder: no images":   {Path: dir},
		dir + "/a/b: ":                     {Path: dir + "/a/b", Format: dataset.MDS},
		"there are no records":             {Path: write(t, dataset.TFRecord), Format: dataset.TFRecord},
	} {
		if _, err := dataset.Open(t.Context(), spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
