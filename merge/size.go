package merge

import (
	"reflect"
	"time"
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
	t := reflect.TypeFor[T]()
	s := scale[T]{unit: max(int64(t.Size()), 1)}
	w := &walker{}
	switch {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[Sizer]()):
		s.deep = func(v *T) int64 { return any(v).(Sizer).MemorySize() }
	case !isFlat(t):
		s.deep = func(v *T) int64 { return w.measure(reflect.ValueOf(v).Elem()) }
	}
	return s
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

// isFlat reports whether a value of type t refers to nothing that is measured.
func isFlat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.String, reflect.Slice, reflect.Map, reflect.Interface:
		return false
	case reflect.Pointer:
		return t.Elem() == reflect.TypeFor[time.Location]() // shared, and filled in lazily
	case reflect.Array:
		return isFlat(t.Elem())
	case reflect.Struct:
		flat := true
		for f := range t.Fields() {
			if isLock(f.Type) {
				return true
			}
			flat = flat && isFlat(f.Type)
		}
		return flat
	}
	return true
}

func isLock(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath() == "sync" || t.PkgPath() == "sync/atomic"
}

// A walker adds up the memory that a value refers to.
type walker struct {
	types  map[reflect.Type]traits
	queue  []reflect.Value // references still to follow; a long list would overflow the stack
	seen   map[reference]struct{}
	visits int
}

type traits struct{ flat, sizer bool }

type reference struct {
	address uintptr
	typ     reflect.Type
}

// untracked is how many references are followed before any is remembered. Most
// values have fewer; a cycle is only counted that many times over.
const untracked = 8

func (w *walker) measure(v reflect.Value) int64 {
	w.visits, w.seen = 0, nil
	n := w.walk(v)
	for len(w.queue) > 0 {
		last := len(w.queue) - 1
		v, w.queue[last] = w.queue[last], reflect.Value{}
		w.queue = w.queue[:last]
		n += w.follow(v)
	}
	return n
}

func (w *walker) traitsOf(t reflect.Type) traits {
	tr, ok := w.types[t]
	if !ok {
		if w.types == nil {
			w.types = map[reflect.Type]traits{}
		}
		tr = traits{flat: isFlat(t), sizer: t.Implements(reflect.TypeFor[Sizer]())}
		w.types[t] = tr
	}
	return tr
}

// walk returns the bytes that v refers to, less those of references that it queues.
func (w *walker) walk(v reflect.Value) (n int64) {
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return int64(v.Len())
	case kind <= reflect.Complex128:
		return 0
	}
	tr := w.traitsOf(v.Type())
	switch kind := v.Kind(); {
	case (kind == reflect.Pointer || kind == reflect.Interface) && v.IsNil():
	case tr.sizer && v.CanInterface():
		n = v.Interface().(Sizer).MemorySize()
	case tr.flat:
	case kind == reflect.Struct:
		for i := range v.NumField() { //nolint:modernize // Fields builds a StructField for each, which costs more than the walk.
			n += w.walk(v.Field(i))
		}
	case kind == reflect.Array:
		n = w.walkEach(v)
	case kind == reflect.Interface:
		n = int64(v.Elem().Type().Size()) + w.walk(v.Elem())
	case kind == reflect.Slice && w.isPlain(v.Type().Elem()):
		n = sliceBytes(v)
	case w.firstVisit(v):
		w.queue = append(w.queue, v)
	}
	return n
}

// follow returns the bytes behind a pointer, slice or map.
func (w *walker) follow(v reflect.Value) int64 {
	t := v.Type()
	switch v.Kind() {
	case reflect.Pointer:
		return int64(t.Elem().Size()) + w.walk(v.Elem())
	case reflect.Slice:
		return sliceBytes(v) + w.walkEach(v)
	}
	// A map's slots have a control byte each, and as few as half are in use.
	n := 2 * int64(max(v.Len(), 4)) * int64(t.Key().Size()+t.Elem().Size()+1)
	keys, values := !w.isPlain(t.Key()), !w.isPlain(t.Elem())
	for entry := v.MapRange(); (keys || values) && entry.Next(); {
		if keys {
			n += w.walk(entry.Key())
		}
		if values {
			n += w.walk(entry.Value())
		}
	}
	return n
}

func (w *walker) isPlain(t reflect.Type) bool {
	return t.Kind() <= reflect.Complex128 || w.traitsOf(t) == traits{flat: true}
}

func (w *walker) walkEach(v reflect.Value) (n int64) {
	for i := range v.Len() {
		n += w.walk(v.Index(i))
	}
	return n
}

func (w *walker) firstVisit(v reflect.Value) bool {
	if v.IsNil() {
		return false
	}
	if w.visits++; w.visits <= untracked {
		return true
	}
	if w.seen == nil {
		w.seen = map[reference]struct{}{}
	}
	before := len(w.seen)
	w.seen[reference{v.Pointer(), v.Type()}] = struct{}{}
	return len(w.seen) > before
}

// sliceBytes counts the spare capacity that append leaves, but not the rest of
// a large array of which v is a small view.
func sliceBytes(v reflect.Value) int64 {
	return int64(min(v.Cap(), 2*v.Len())) * int64(v.Type().Elem().Size())
}
