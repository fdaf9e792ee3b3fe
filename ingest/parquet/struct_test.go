package parquet_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/parquet-go/parquet-go/format"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/ingest/parquet"
)

var (
	fixtures   = os.DirFS("testdata/encodings")
	everyType  = parquet.Options{Path: "default.parquet"}
	equalCells = cmp.Options{cmpopts.EquateNaNs(), cmpopts.SortSlices(func(a, b [2]any) bool { return fmt.Sprint(a[0]) < fmt.Sprint(b[0]) })}
)

// asCell returns what a Row would hold for a Go value.
func asCell(v reflect.Value) any {
	switch x := v.Interface().(type) {
	case time.Time, time.Duration, json.Number, uint64, parquet.Row:
		return x
	case [5]byte:
		return x[:]
	case []byte:
		if x != nil {
			return x
		}
	}
	switch kind := v.Kind(); {
	case v.CanInt():
		return v.Int()
	case v.CanUint():
		return int64(v.Uint())
	case v.CanFloat():
		return v.Float()
	case kind == reflect.String:
		return v.String()
	case kind == reflect.Bool:
		return v.Bool()
	case kind == reflect.Struct:
		var row parquet.Row
		for f, value := range v.Fields() {
			row = append(row, parquet.Field{Name: strings.ToLower(f.Name), Value: asCell(value)})
		}
		return row
	case v.IsNil():
		return nil
	case kind == reflect.Slice:
		list := []any{}
		for _, item := range v.Seq2() {
			list = append(list, asCell(item))
		}
		return list
	case kind == reflect.Map:
		pairs := [][2]any{}
		for key, item := range v.Seq2() {
			pairs = append(pairs, [2]any{asCell(key), asCell(item)})
		}
		return pairs
	case kind == reflect.Interface:
		return v.Interface()
	default:
		return asCell(v.Elem())
	}
}

func hasNull(cell any) bool { return strings.Contains(fmt.Sprint(cell), "<nil>") }

// holds checks that a field of type T gets what a Row, which is compared with pyarrow, has for a column. A row must be
// bad exactly if bad says so.
func holds[T any](t *testing.T, column string, bad func(cell any) bool) {
	t.Helper()
	for _, file := range []string{"default.parquet", "prefix-pages.parquet"} {
		want := readAll[parquet.Row](t, fixtures, parquet.Options{Path: file, Columns: []string{column}})
		src := open[struct{ V T }](t, fixtures, parquet.Options{Path: file, Fields: map[string]string{"V": column}})
		i := 0
		for got, err := range ingest.Records(t.Context(), src) {
			cell := want[i][0].Value
			_, isBad := errors.AsType[*ingest.RecordError](err)
			switch {
			case bad != nil && bad(cell):
				if !isBad || !strings.Contains(err.Error(), "is null") {
					t.Errorf("%s row %d as %T: got %v, want a bad record for %v", column, i, got.V, err, cell)
				}
			case err != nil:
				t.Errorf("%s row %d as %T: %v", column, i, got.V, err)
			default:
				if diff := cmp.Diff(cell, asCell(reflect.ValueOf(got).Field(0)), equalCells); diff != "" {
					t.Errorf("%s row %d as %T: %s", column, i, got.V, diff)
				}
			}
			i++
		}
		if i != len(want) {
			t.Errorf("%s: got %d rows, want %d", column, i, len(want))
		}
	}
}

type point struct {
	X    *int32
	Tags []*string
}

func TestFieldsThatCanBeNilGetEveryRow(t *testing.T) {
	type name string
	holds[*bool](t, "flag", nil)
	holds[*int8](t, "i8", nil)
	holds[*int16](t, "i16", nil)
	holds[*int32](t, "i32", nil)
	holds[*int](t, "i32", nil)
	holds[*int64](t, "i64", nil)
	holds[*uint8](t, "u8", nil)
	holds[*int16](t, "u8", nil)
	holds[*uint16](t, "u16", nil)
	holds[*uint32](t, "u32", nil)
	holds[*int64](t, "u32", nil)
	holds[*uint64](t, "u64", nil)
	holds[*float32](t, "f16", nil)
	holds[*float32](t, "f32", nil)
	holds[*float64](t, "f64", nil)
	holds[*name](t, "text", nil)
	holds[[]byte](t, "blob", nil)
	holds[*[5]byte](t, "fixed", nil)
	holds[*string](t, "nothing", nil)
	holds[[]int32](t, "nothing", nil)
	holds[*json.Number](t, "wide", nil)
	holds[*time.Time](t, "day", nil)
	holds[*time.Time](t, "tick", nil)
	holds[*time.Duration](t, "clock", nil)
	holds[[]*int64](t, "tokens", nil)
	holds[[]float32](t, "triple", nil)
	holds[[][][]*int64](t, "matrix", nil)
	holds[*point](t, "point", nil)
	holds[[]*point](t, "points", nil)
	holds[[]any](t, "points", nil)
	holds[map[string]*int64](t, "counts", nil)
	holds[map[int32][]*point](t, "places", nil)
	holds[[]*bool](t, "deep.inner.on", nil)
	holds[*int64](t, "deep.inner.id", nil)
	holds[any](t, "deep", nil)
}

func TestANullIsABadRecordAndNeverAZero(t *testing.T) {
	nullInside := func(cell any) bool { return cell != nil && hasNull(cell) }
	holds[int64](t, "id", nil)
	holds[int64](t, "i64", hasNull)
	holds[string](t, "text", hasNull)
	holds[string](t, "nothing", hasNull)
	holds[int64](t, "deep.inner.id", hasNull)
	holds[point](t, "point", func(cell any) bool { return cell == nil })
	holds[[]int32](t, "tokens", nullInside)
	holds[map[string]int64](t, "counts", nullInside)
	holds[[]point](t, "points", func(cell any) bool {
		list, _ := cell.([]any)
		for _, item := range list {
			if item == nil {
				return true
			}
		}
		return false
	})
}

func TestDecimalsAsFloats(t *testing.T) {
	type prices struct {
		Exact *json.Number `parquet:"price"`
		Near  *float64     `parquet:"price"`
	}
	for _, row := range readAll[prices](t, fixtures, everyType) {
		if row.Exact == nil {
			continue
		}
		if want, _ := row.Exact.Float64(); *row.Near != want || math.IsNaN(want) {
			t.Errorf("%v was read as %v", *row.Exact, *row.Near)
		}
	}
}

func openError[T any](t *testing.T, opts parquet.Options) error {
	t.Helper()
	opts.Path = everyType.Path
	_, err := parquet.Open[T](t.Context(), fixtures, opts)
	return err
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}

func TestAnUnsuitableFieldListsTheColumns(t *testing.T) {
	var none parquet.Options
	for want, err := range map[string]error{
		`field Label: no column "Label"`:                      openError[struct{ Label int }](t, none),
		`field Point: field Y: no column "point.Y"`:           openError[struct{ Point struct{ Y int } }](t, none),
		`no column "nope"`:                                    openError[parquet.Row](t, parquet.Options{Columns: []string{"nope"}}),
		`no column "TEXT"`:                                    openError[struct{ V string }](t, parquet.Options{Fields: map[string]string{"V": "TEXT"}}),
		`"text" is string, which int cannot hold without Opt`: openError[struct{ Text int }](t, none),
		`"i64" is int64, which int32 cannot hold`:             openError[struct{ I64 int32 }](t, none),
		`"i64" is int64, which string cannot hold`:            openError[struct{ I64 string }](t, none),
		`"i64" is int64, which time.Duration cannot hold`:     openError[struct{ I64 time.Duration }](t, none),
		`"i8" is int8, which uint64 cannot hold`:              openError[struct{ I8 uint64 }](t, none),
		`"u32" is uint32, which int32 cannot hold`:            openError[struct{ U32 int32 }](t, none),
		`"f64" is float64, which float32 cannot hold`:         openError[struct{ F64 float32 }](t, none),
		`"f32" is float32, which int cannot hold`:             openError[struct{ F32 int }](t, none),
		`"when" is timestamp, which int64 cannot hold`:        openError[struct{ When int64 }](t, none),
		`"fixed" is binary[5], which [4]uint8 cannot hold`:    openError[struct{ Fixed [4]byte }](t, none),
		`"tokens" is list<int32>, which int32 cannot hold`:    openError[struct{ Tokens int32 }](t, none),
		`"tokens" is int32, which uint8 cannot hold`:          openError[struct{ Tokens []byte }](t, none),
		`"i32" is int32, which []int32 cannot hold`:           openError[struct{ I32 []int32 }](t, none),
		`which []uint8 cannot hold`:                           openError[struct{ Point []byte }](t, none),
		`has no exported field`:                               openError[struct{ _ int }](t, none),
	} {
		wantError(t, err, "parquet: default.parquet: ", want, "the columns are id (int64), flag (bool), ", "counts (map<string, int64>)")
	}
}

func TestOptionsThatWouldDoNothingAreRefused(t *testing.T) {
	type row struct{ ID int64 }
	wantError(t, openError[int](t, parquet.Options{}), "int is neither a struct nor Row")
	wantError(t, openError[row](t, parquet.Options{Columns: []string{"id"}}), "no use for Options.Columns")
	wantError(t, openError[row](t, parquet.Options{Fields: map[string]string{"Id": "id"}}), "has no field Id")
	wantError(t, openError[parquet.Row](t, parquet.Options{Fields: map[string]string{"ID": "id"}}), "no use for Options.Fields")
}

func TestHowFieldsFindTheirColumns(t *testing.T) {
	type written struct {
		A int64 `parquet:"image_id"`
		B int64 `parquet:"Size"`
		C int64 `parquet:"size"`
		D int64 `parquet:"class/label.v2"`
	}
	fsys := oneFile(encode(t, []written{{1, 2, 3, 4}}))

	type Embedded struct{ ImageID int64 }
	type row struct {
		Embedded
		Size    int64
		Small   int64 `parquet:"size,optional"`
		Label   int64 `parquet:"overridden"`
		Skipped int64 `parquet:"-"`
		Dropped int64
	}
	got := readAll[row](t, fsys, parquet.Options{Fields: map[string]string{"Label": "class/label.v2", "Dropped": "-"}})
	if diff := cmp.Diff([]row{{Embedded{1}, 2, 3, 4, 0, 0}}, got); diff != "" {
		t.Error(diff)
	}
	_, err := tryAll[struct{ SIZE int64 }](t, fsys, parquet.Options{})
	wantError(t, err, `"SIZE" could be column "Size" or "size"`)
}

func TestHuggingFaceImagesGiveTheirBytes(t *testing.T) {
	type file struct {
		Bytes *[]byte `parquet:"bytes,optional"`
		Path  string  `parquet:"path"`
	}
	type written struct {
		Image *file `parquet:"image,optional"`
	}
	src := open[struct{ Image []byte }](t, oneFile(encode(t, []written{
		{&file{Bytes: new([]byte("jpeg"))}}, {&file{Path: "/etc/hostname"}}, {nil},
	})), parquet.Options{})
	var got []string
	for row, err := range ingest.Records(t.Context(), src) {
		got = append(got, fmt.Sprintf("%q %v", row.Image, err))
	}
	want := []string{
		`"jpeg" <nil>`,
		`"" ingest: a.parquet#0: record 1: column "image" has no bytes, and its path is never followed`,
		`"" <nil>`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRawPixels(t *testing.T) {
	type written struct {
		Packed []byte   `parquet:"packed"`
		Fixed  [6]byte  `parquet:"fixed"`
		Listed []uint16 `parquet:"listed,list"`
		Height int32    `parquet:"height"`
		Width  int64    `parquet:"width"`
	}
	type image struct {
		Packed, Fixed, Listed []byte
		Height, Width         int
	}
	rgb := []byte{1, 2, 3, 253, 254, 255}
	data := encode(t, []written{{rgb, [6]byte(rgb), []uint16{1, 2, 3, 253, 254, 255}, 1, 2}})
	data = editFooter(t, data, func(m *format.FileMetaData) { // parquet-go takes a list of uint8 for binary
		for i, e := range m.Schema {
			if e.Name == "element" {
				m.Schema[i].LogicalType.Value = &format.IntType{BitWidth: 8}
			}
		}
	})
	if diff := cmp.Diff([]image{{rgb, rgb, rgb, 1, 2}}, readAll[image](t, oneFile(data), parquet.Options{})); diff != "" {
		t.Error(diff)
	}
}

func TestStringLabels(t *testing.T) {
	type written struct {
		Label *string `parquet:"label,optional,dict"`
	}
	fsys := oneFile(encode(t, []written{{new("n02")}, {new("n01")}, {nil}, {new("n03")}, {new("n02")}}))
	classes, err := parquet.Classes(t.Context(), fsys, "label", parquet.Options{})
	if diff := cmp.Diff([]string{"n01", "n02", "n03"}, classes); err != nil || diff != "" {
		t.Fatal(err, diff)
	}

	type row struct{ Label uint8 }
	var got []string
	for row, err := range ingest.Records(t.Context(), open[row](t, fsys, parquet.Options{Classes: map[string][]string{"label": classes[:2]}})) {
		got = append(got, fmt.Sprint(row.Label, errors.Unwrap(err)))
	}
	want := []string{
		"1 <nil>", "0 <nil>", `0 column "label" is null, which uint8 cannot hold (a pointer can)`,
		`0 column "label": "n03" is not among its 2 classes`, "1 <nil>",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	many := make([]string, 257)
	for i := range many {
		many[i] = fmt.Sprint(i)
	}
	_, err = tryAll[row](t, fsys, parquet.Options{Classes: map[string][]string{"label": many}})
	wantError(t, err, "257 classes, which uint8 cannot number")
	_, err = tryAll[row](t, fsys, parquet.Options{Classes: map[string][]string{"label": {"a", "a"}}})
	wantError(t, err, `have "a" twice`)
}
