package merge

import (
	"reflect"

	"github.com/millrace/millrace/internal/memsize"
)

// A Sizer is an item or result that says how much memory it holds, in bytes.
//
// Any other value is measured by reading all that it refers to, short of
// structs with a field from sync or sync/atomic, which are taken to be shared.
// Implement Sizer if your values hold their bulk in such a struct, or refer to
// something else that is shared and is large or still changing.
type Sizer interface {
	MemorySize() int64
}

// A scale measures values of type T. It is not safe for concurrent use.
type scale[T any] struct {
	unit int64          // the bytes of a T itself
	deep func(*T) int64 // the bytes that it refers to; nil if there can be none
}

func newScale[T any]() scale[T] {
	return scale[T]{unit: max(int64(reflect.TypeFor[T]().Size()), 1), deep: memsize.Held[T]()}
}

func (s scale[T]) size(v *T) int64 {
	if s.deep == nil {
		return s.unit
	}
	return s.unit + s.deep(v)
}

func (s scale[T]) total(items []T) int64 {
	n := s.unit * int64(len(items))
	for i := 0; s.deep != nil && i < len(items); i++ {
		n += s.deep(&items[i])
	}
	return n
}
