package colfile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/parquet-go/parquet-go/format"
)

// MaxDepth is how deeply a schema may nest. It keeps every level below 128.
const MaxDepth = 100

// A Node is a field of a schema, with the several spellings of lists and maps reduced to one.
type Node struct {
	Name string
	Type

	// Fields holds a struct's fields, a list's element, or a map's entry, which is a struct of key and value.
	Fields []*Node
	// Column is a leaf's index among the file's columns.
	Column int

	Levels
}

// Levels place a node among the entries of any column below it. The node has a slot, for a value or a null, at each
// entry whose repetition level is at most Rep and whose definition level is at least Slot.
type Levels struct {
	Rep  uint8 // the number of lists around the node
	Slot uint8 // the definition level at which the innermost of them has an element
	Def  uint8 // the definition level at which the node is not null
}

func (l Levels) element() Levels { return Levels{Rep: l.Rep + 1, Slot: l.Def + 1, Def: l.Def + 1} }

// TypeName spells the node's type, as in "list<struct<x: int32>>".
func (n *Node) TypeName() string {
	switch n.Kind {
	case List:
		return "list<" + n.Fields[0].TypeName() + ">"
	case Map:
		entry := n.Fields[0].Fields
		return "map<" + entry[0].TypeName() + ", " + entry[1].TypeName() + ">"
	case Struct:
		fields := make([]string, len(n.Fields))
		for i, f := range n.Fields {
			fields[i] = f.Name + ": " + f.TypeName()
		}
		return "struct<" + strings.Join(fields, ", ") + ">"
	default:
		return n.leafName()
	}
}

// An element is a field as the footer states it.
type element struct {
	*format.SchemaElement
	children []element
}

func (e element) is(r format.FieldRepetitionType) bool { return e.RepetitionType.V == r }

// parseSchema returns the root of a flattened schema, and its leaves.
func parseSchema(flat []format.SchemaElement) (*Node, []*Node, error) {
	root, rest, err := unflatten(flat, 0)
	if err != nil {
		return nil, nil, err
	}
	if len(rest) > 0 {
		return nil, nil, fmt.Errorf("%d fields are outside the schema", len(rest))
	}
	var b schemaBuilder
	node := &Node{Type: Type{Kind: Struct}}
	node.Fields, err = b.fields(root, Levels{})
	return node, b.leaves, err
}

func unflatten(flat []format.SchemaElement, depth int) (e element, rest []format.SchemaElement, err error) {
	switch {
	case len(flat) == 0:
		return e, nil, errors.New("the schema ends too soon")
	case depth > MaxDepth:
		return e, nil, fmt.Errorf("the schema is more than %d levels deep", MaxDepth)
	}
	e.SchemaElement, rest = &flat[0], flat[1:]
	for range e.NumChildren.V {
		var child element
		if child, rest, err = unflatten(rest, depth+1); err != nil {
			return e, nil, err
		}
		e.children = append(e.children, child)
	}
	return e, rest, nil
}

type schemaBuilder struct{ leaves []*Node }

func (b *schemaBuilder) fields(group element, at Levels) ([]*Node, error) {
	fields := make([]*Node, len(group.children))
	for i, child := range group.children {
		var err error
		if fields[i], err = b.field(child, at); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

// field builds e inside a parent with the given levels.
func (b *schemaBuilder) field(e element, parent Levels) (*Node, error) {
	switch {
	case e.is(format.Repeated):
		item, err := b.value(e, parent.element())
		return container(e, List, parent, item), err
	case e.is(format.Optional):
		parent.Def++
	case !e.is(format.Required):
		return nil, fmt.Errorf("field %q has the unknown repetition %d", e.Name, e.RepetitionType.V)
	}
	return b.value(e, parent)
}

// value builds e at levels that already count its repetition.
func (b *schemaBuilder) value(e element, at Levels) (*Node, error) {
	if len(e.children) == 0 {
		t, err := leafType(e)
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", e.Name, err)
		}
		leaf := &Node{Name: strings.Clone(e.Name), Type: t, Column: len(b.leaves), Levels: at}
		b.leaves = append(b.leaves, leaf)
		return leaf, nil
	}
	if len(e.children) == 1 && e.children[0].is(format.Repeated) {
		switch logical(e).(type) {
		case *format.ListType:
			return b.list(e, at)
		case *format.MapType:
			return b.mapping(e, at)
		}
	}
	fields, err := b.fields(e, at)
	return container(e, Struct, at, fields...), err
}

// list follows the backward-compatibility rules of the format's LogicalTypes.md: the repeated field is the element
// itself, unless it is the modern wrapper around one.
func (b *schemaBuilder) list(e element, at Levels) (*Node, error) {
	repeated := e.children[0]
	wrapper := len(repeated.children) == 1 && !repeated.children[0].is(format.Repeated) &&
		repeated.Name != "array" && repeated.Name != e.Name+"_tuple"
	build := b.value
	if wrapper {
		build, repeated = b.field, repeated.children[0]
	}
	item, err := build(repeated, at.element())
	return container(e, List, at, item), err
}

// mapping takes a map without values for a list of its keys, as Arrow does.
func (b *schemaBuilder) mapping(e element, at Levels) (*Node, error) {
	repeated := e.children[0]
	if len(repeated.children) != 2 {
		return b.list(e, at)
	}
	pair, err := b.fields(repeated, at.element())
	return container(e, Map, at, container(repeated, Struct, at.element(), pair...)), err
}

func container(e element, kind Kind, at Levels, fields ...*Node) *Node {
	return &Node{Name: strings.Clone(e.Name), Type: Type{Kind: kind}, Fields: fields, Levels: at}
}
