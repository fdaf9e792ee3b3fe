package mds

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
)

// ErrNoColumn reports that a sample lacks the column that was asked for.
var ErrNoColumn = errors.New("no column")

// A Sample is one record. The bytes that its fields return point into it.
type Sample struct {
	schema *schema
	data   []byte // the sizes of the variable columns, then all the values
}

// newSample checks that the sizes in data add up.
func newSample(s *schema, data []byte) (Sample, error) {
	sizes, need := data, int64(4*s.variables)
	if int64(len(data)) >= need {
		for i := range s.columns {
			need += s.columns[i].take(&sizes)
		}
	}
	if need != int64(len(data)) {
		return Sample{}, fmt.Errorf("the sample has %d bytes, but its columns claim %d", len(data), need)
	}
	return Sample{s, data}, nil
}

// take returns the size of the column's value, taking it off sizes if it is there.
func (c *column) take(sizes *[]byte) int64 {
	if c.size != variable {
		return c.size
	}
	size := binary.LittleEndian.Uint32(*sizes)
	*sizes = (*sizes)[4:]
	return int64(size)
}

// Fields yields each column's name and field, in the order stored, which is by name.
func (s Sample) Fields() iter.Seq2[string, Field] {
	return func(yield func(string, Field) bool) {
		if s.schema == nil {
			return
		}
		sizes, values := s.data, s.data[4*s.schema.variables:]
		for i := range s.schema.columns {
			c := &s.schema.columns[i]
			size := c.take(&sizes)
			if !yield(c.Name, Field{column: c, data: values[:size:size]}) {
				return
			}
			values = values[size:]
		}
	}
}

// Field returns the sample's value for a column. If there is no such column, the methods of the result return an error
// that wraps [ErrNoColumn] and lists those that there are.
func (s Sample) Field(column string) Field {
	for name, field := range s.Fields() {
		if name == column {
			return field
		}
	}
	var names []string
	for name := range s.Fields() {
		names = append(names, name)
	}
	return Field{err: fmt.Errorf("mds: %w %q among %q", ErrNoColumn, column, names)}
}
