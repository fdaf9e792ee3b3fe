// Package memsize estimates the memory that a value holds, for budgets in bytes.
//
// It reads all that the value refers to, short of structs with a field from
// sync or sync/atomic, which are taken to be shared.
package memsize

import (
	"reflect"
	"slices"
	"time"
)

// A Sizer says for itself how many bytes it refers to.
type Sizer interface {
	MemorySize() int64
}

// Held returns a function that gives the bytes that a T refers to, beyond its
// own, or nil if there can be none. The function is not safe for concurrent use.
func Held[T any]() func(*T) int64 { return measurer[T](&walker{spare: true}) }

// Used is like [Held], but leaves out the spare capacity of slices, so that the
// result does not depend on how the value was built.
func Used[T any]() func(*T) int64 { return measurer[T](new(walker)) }

func measurer[T any](w *walker) func(*T) int64 {
	switch t := reflect.TypeFor[T](); {
	case reflect.PointerTo(t).Implements(reflect.TypeFor[Sizer]()):
		return func(v *T) int64 { return any(v).(Sizer).MemorySize() }
	case isFlat(t):
		return nil
	}
	return func(v *T) int64 { return w.measure(reflect.ValueOf(v).Elem()) }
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
	spare bool // count the spare capacity of slices
	types map[reflect.Type]traits
	queue []reflect.Value // references still to follow; a long list would overflow the stack

	// The references met: the first few, which is all that most values have, and the rest.
	first []reference
	rest  map[reference]bool
}

type traits struct{ flat, sizer bool }

type reference struct {
	address uintptr
	length  int // of a slice
	typ     reflect.Type
}

func (w *walker) measure(v reflect.Value) int64 {
	w.first, w.rest = w.first[:0], nil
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
		n = w.sliceBytes(v)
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
		return w.sliceBytes(v) + w.walkEach(v)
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
	const few = 8
	r := reference{address: v.Pointer(), typ: v.Type()}
	if v.Kind() == reflect.Slice {
		r.length = v.Len()
	}
	switch {
	case slices.Contains(w.first, r) || w.rest[r]:
		return false
	case len(w.first) < few:
		w.first = append(w.first, r)
	case w.rest == nil:
		w.rest = map[reference]bool{r: true}
	default:
		w.rest[r] = true
	}
	return true
}

// sliceBytes may count the spare capacity that append leaves, but never the rest
// of a large array of which v is a small view.
func (w *walker) sliceBytes(v reflect.Value) int64 {
	n := v.Len()
	if w.spare {
		n = min(v.Cap(), 2*n)
	}
	return int64(n) * int64(v.Type().Elem().Size())
}
