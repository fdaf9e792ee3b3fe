package parquet

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace/millrace/ingest/internal/strided"
	"github.com/millrace/millrace/ingest/parquet/internal/colfile"
)

// A plan says how files of one schema become values of one Go type.
type plan struct {
	leaves   []leaf // the columns to read
	fill     filler
	overhead int64 // what a record points to besides byte arrays and lists
}

// A leaf is a column that is read.
type leaf struct {
	*colfile.Node
	path   string
	pooled bool  // its byte arrays go to the loader's buffers
	entry  int64 // in a list: what Go takes for each entry, besides a byte array
}

// A binder makes a plan.
type binder struct {
	plan
	opts Options

	entry int64 // for the next leaf
	depth uint8 // of the list that entry is for
}

// charge adds to a record's size what each slot of c points to. In lists it is counted by the entries of the next
// leaf, and only for the innermost, which is most of it.
func (b *binder) charge(c cell, bytes uintptr) {
	switch c.Rep {
	case 0:
		b.overhead += int64(bytes)
	case b.depth:
		b.entry += int64(bytes)
	default:
		b.entry, b.depth = int64(bytes), c.Rep
	}
}

var rowType = reflect.TypeFor[Row]()

// bind returns the plan for reading schema, whose last fields may be partitions, as t.
func bind(t reflect.Type, schema *colfile.Node, opts Options) (*plan, error) {
	b := binder{opts: opts}
	root := cell{Node: schema}
	var err error
	if t == rowType {
		b.fill, err = b.row(root, opts.Columns)
	} else {
		b.fill, err = b.fields(t, root, opts.Fields)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; the columns are %s", err, listColumns(schema))
	}
	return &b.plan, nil
}

func listColumns(schema *colfile.Node) string {
	const most = 100
	var names []string
	for _, f := range schema.Fields[:min(most, len(schema.Fields))] {
		names = append(names, fmt.Sprintf("%s (%s)", f.Name, f.TypeName()))
	}
	if more := len(schema.Fields) - most; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}

// inside returns the cell of a field of c, for a Go value that is there only if c is.
func (c cell) inside(field *colfile.Node) cell {
	child := cell{Node: field, path: c.path, outer: max(c.Def, field.Slot)}
	if c.Kind == colfile.Struct {
		child.path = strings.TrimPrefix(c.path+"."+field.Name, ".")
	}
	return child
}

// find returns the field of c with this name or dotted path: spelled exactly or, if loose, in any case and without
// underscores.
func (c cell) find(name string, loose bool) (cell, error) {
	fold := func(s string) string { return strings.ToLower(strings.ReplaceAll(s, "_", "")) }
	var exact, similar []cell
	for _, f := range c.Fields {
		if f.Name == name {
			exact = append(exact, c.inside(f))
		} else if loose && fold(f.Name) == fold(name) {
			similar = append(similar, c.inside(f))
		}
	}
	if len(exact) == 0 {
		exact = similar
	}
	switch {
	case len(exact) == 1:
		return exact[0], nil
	case len(exact) > 1:
		return cell{}, fmt.Errorf("%q could be column %q or %q", name, exact[0].path, exact[1].path)
	}
	for _, f := range c.Fields {
		if rest, ok := strings.CutPrefix(name, f.Name+"."); ok && f.Kind == colfile.Struct {
			found, err := c.inside(f).find(rest, loose)
			found.outer = c.Def
			return found, err
		}
	}
	return cell{}, fmt.Errorf("no column %q", c.inside(&colfile.Node{Name: name}).path)
}

// value returns the filler of a Go type from a node.
func (b *binder) value(t reflect.Type, c cell) (filler, error) {
	c.leaf = len(b.leaves) // the next to be added is below c
	switch kind := t.Kind(); {
	case kind == reflect.Pointer && t.Elem().Kind() != reflect.Pointer:
		return b.pointer(t, c)
	case kind == reflect.Interface && t.NumMethod() == 0:
		return b.dynamic(c)
	case len(c.Fields) == 0:
		return b.scalar(t, c)
	case t == rowType && c.Kind == colfile.Struct:
		return b.row(c, nil)
	case kind == reflect.Struct && c.Kind == colfile.Struct:
		fill, err := b.fields(t, c, nil)
		return required(fill, t, c), err
	case kind == reflect.Slice && (c.Kind == colfile.List || c.Kind == colfile.Map):
		return b.list(t, c)
	case kind == reflect.Map && c.Kind == colfile.Map:
		return b.mapping(t, c)
	case t == pairType && c.Kind == colfile.Struct && len(c.Fields) == 2:
		return b.pair(c)
	case isBytes(t) && isFile(c.Node):
		return b.file(t, c)
	}
	return nil, mismatch(t, c)
}

func mismatch(t reflect.Type, c cell) error {
	if t.Kind() >= reflect.Int && t.Kind() <= reflect.Uint64 && c.Kind == colfile.String {
		return fmt.Errorf("column %q is string, which %v cannot hold without Options.Classes", c.path, t)
	}
	return fmt.Errorf("column %q is %s, which %v cannot hold", c.path, c.TypeName(), t)
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]()
}

// isFile reports whether n is how Hugging Face stores an image or a sound.
func isFile(n *colfile.Node) bool {
	has := func(name string) bool {
		return slices.ContainsFunc(n.Fields, func(f *colfile.Node) bool { return f.Name == name && len(f.Fields) == 0 })
	}
	return n.Kind == colfile.Struct && len(n.Fields) == 2 && has("bytes") && has("path")
}

// fields fills a struct. Renamed overrides the tags of its fields.
func (b *binder) fields(t reflect.Type, c cell, renamed map[string]string) (filler, error) {
	before := len(b.leaves)
	fill, err := b.members(t, c, renamed)
	if err == nil && len(b.leaves) == before {
		err = fmt.Errorf("%v has no exported field to read into", t)
	}
	return fill, err
}

func (b *binder) members(t reflect.Type, c cell, renamed map[string]string) (filler, error) {
	var places []strided.Field
	var fillers []filler
	for i := range t.NumField() {
		fill, err := b.member(t.Field(i), c, renamed)
		if err != nil {
			return nil, err
		}
		if fill != nil {
			places, fillers = append(places, strided.FieldOf(t, i)), append(fillers, fill)
		}
	}
	return func(blk *block, dst strided.Slots) error {
		for i, fill := range fillers {
			if err := fill(blk, dst.Field(places[i])); err != nil {
				return err
			}
		}
		return nil
	}, nil
}

// member returns the filler of a struct's field, or nil if it is to be left alone.
func (b *binder) member(f reflect.StructField, c cell, renamed map[string]string) (filler, error) {
	name, _, _ := strings.Cut(f.Tag.Get("parquet"), ",")
	if column, ok := renamed[f.Name]; ok {
		name = column
	}
	switch {
	case name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct && f.Type != timeType:
		return b.members(f.Type, c, renamed)
	case name == "-" || name == "" && !f.IsExported():
		return nil, nil
	case !f.IsExported():
		return nil, fmt.Errorf("field %s is not exported", f.Name)
	}
	loose := name == ""
	if loose {
		name = f.Name
	}
	column, err := c.find(name, loose)
	if err != nil {
		return nil, fmt.Errorf("field %s: %w", f.Name, err)
	}
	fill, err := b.value(f.Type, column)
	if err != nil {
		return nil, fmt.Errorf("field %s: %w", f.Name, err)
	}
	return fill, nil
}
