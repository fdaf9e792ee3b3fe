package colfile_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/millrace/millrace/ingest/parquet/internal/colfile"
)

type fields = []format.SchemaElement

const plain deprecated.ConvertedType = -1

func group(name string, r format.FieldRepetitionType, as deprecated.ConvertedType, children ...fields) fields {
	e := format.SchemaElement{Name: name, RepetitionType: thrift.New(r), NumChildren: thrift.New(int32(len(children)))}
	if as != plain {
		e.ConvertedType = thrift.New(as)
	}
	return append(fields{e}, slices.Concat(children...)...)
}

func leaf(name string, r format.FieldRepetitionType, as deprecated.ConvertedType) fields {
	e := group(name, r, as)
	e[0].Type = thrift.New(format.Int32)
	return e
}

func TestOlderSpellingsOfTypes(t *testing.T) {
	const optional, required, repeated = format.Optional, format.Required, format.Repeated
	x, y := leaf("x", required, plain), leaf("y", optional, deprecated.Uint8)
	list := func(inside fields) fields { return group("a", optional, deprecated.List, inside) }
	for _, c := range []struct {
		want  string
		field fields
	}{
		{"list<int32>", list(group("bag", repeated, plain, x))},
		{"list<int32>", list(leaf("x", repeated, plain))},
		{"list<struct<x: int32, y: uint8>>", list(group("list", repeated, plain, x, y))},
		{"list<struct<x: int32>>", list(group("array", repeated, plain, x))},
		{"list<struct<x: int32>>", list(group("a_tuple", repeated, plain, x))},
		{"list<list<int32>>", list(group("array", repeated, deprecated.List, leaf("array", repeated, plain)))},
		{"list<struct<x: int32>>", group("a", repeated, plain, x)},
		{"map<int32, uint8>", group("a", optional, deprecated.MapKeyValue, group("map", repeated, plain, x, y))},
		{"map<int32, uint8>", group("a", optional, deprecated.Map, group("map", repeated, deprecated.MapKeyValue, x, y))},
		{"int16", leaf("a", required, deprecated.Int16)},
		{"date", leaf("a", required, deprecated.Date)},
		{"time", leaf("a", required, deprecated.TimeMillis)},
		{"int32", leaf("a", required, deprecated.UTF8)}, // an annotation that does not suit the storage
		{"int32", leaf("a", required, deprecated.Uint64)},
	} {
		root, err := colfile.ParseSchema(group("schema", required, plain, c.field))
		if err != nil {
			t.Fatal(err)
		}
		if got := root.Fields[0].TypeName(); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestTheDepthOfASchemaIsLimited(t *testing.T) {
	field := leaf("x", format.Repeated, plain)
	for range colfile.MaxDepth {
		field = group("g", format.Repeated, plain, field)
	}
	if _, err := colfile.ParseSchema(field); err != nil {
		t.Error(err)
	}
	if _, err := colfile.ParseSchema(group("g", format.Required, plain, field)); err == nil || !strings.Contains(err.Error(), "levels deep") {
		t.Errorf("got %v", err)
	}
}
