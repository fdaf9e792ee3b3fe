// Package strided gives typed access to one field of every element of a slice whose type is known only at run time.
// It lets a columnar reader fill the caller's structs a column at a time, where reflection would cost more for each
// value than decoding it does.
//
// Every view is checked against its type when it is made, and every index against its length.
package strided

import (
	"fmt"
	"reflect"
	"unsafe"
)

// Slots is a run of values of one type, evenly spaced in memory.
type Slots struct {
	base   unsafe.Pointer
	stride uintptr
	n      int
	typ    reflect.Type
}

// Of returns the elements of s.
func Of[T any](s []T) Slots {
	t := reflect.TypeFor[T]()
	return Slots{unsafe.Pointer(unsafe.SliceData(s)), t.Size(), len(s), t}
}

// Make allocates n zero values of type t.
func Make(t reflect.Type, n int) Slots {
	return Slots{reflect.MakeSlice(reflect.SliceOf(t), n, n).UnsafePointer(), t.Size(), n, t}
}

// Over returns the values of type t, a number, that fill memory, which is aligned for them.
func Over(t reflect.Type, memory []byte) Slots {
	if !IsNumber(t) {
		panic(fmt.Sprintf("strided: %v laid over bytes", t))
	}
	if len(memory) == 0 {
		return Make(t, 0)
	}
	return Slots{unsafe.Pointer(&memory[0]), t.Size(), len(memory) / int(t.Size()), t}
}

// IsNumber reports whether t is an integer or a float, so that any bytes make a valid value.
func IsNumber(t reflect.Type) bool { return t.Kind() >= reflect.Int && t.Kind() <= reflect.Float64 }

// Len returns the number of slots.
func (s Slots) Len() int { return s.n }

func (s Slots) at(i int) unsafe.Pointer {
	if uint(i) >= uint(s.n) {
		panic("strided: index out of range")
	}
	return unsafe.Add(s.base, uintptr(i)*s.stride)
}

// Value returns slot i, which can be set.
func (s Slots) Value(i int) reflect.Value { return reflect.NewAt(s.typ, s.at(i)).Elem() }

// A Field is a place in a struct.
type Field struct {
	owner, typ reflect.Type
	offset     uintptr
}

// FieldOf returns field i of a struct type.
func FieldOf(owner reflect.Type, i int) Field {
	f := owner.Field(i)
	return Field{owner, f.Type, f.Offset}
}

// Field returns f of every slot.
func (s Slots) Field(f Field) Slots {
	if s.typ != f.owner {
		panic(fmt.Sprintf("strided: a field of %v taken from %v", f.owner, s.typ))
	}
	if s.n == 0 || f.typ.Size() == 0 {
		return Slots{s.base, s.stride, s.n, f.typ} // the offset may be past the end
	}
	return Slots{unsafe.Add(s.base, f.offset), s.stride, s.n, f.typ}
}

// A View is slots that hold a T, or a type with the same underlying one.
type View[T any] struct{ slots Slots }

// As returns s as values of type T. Integers of one size stand in for each other.
func As[T any](s Slots) View[T] {
	t := reflect.TypeFor[T]()
	integers := isInteger(t) && isInteger(s.typ) && t.Size() == s.typ.Size()
	if t != s.typ && !integers && (t.Kind() != s.typ.Kind() || t.Kind() == reflect.Interface || !s.typ.ConvertibleTo(t)) {
		panic(fmt.Sprintf("strided: %v taken for %v", s.typ, t))
	}
	return View[T]{s}
}

func isInteger(t reflect.Type) bool { return t.Kind() >= reflect.Int && t.Kind() <= reflect.Uintptr }

// Set stores x in slot i.
func (v View[T]) Set(i int, x T) { *(*T)(v.slots.at(i)) = x }

// Copy stores xs in the first slots.
func (v View[T]) Copy(xs []T) {
	if len(xs) == 0 {
		return
	}
	base, stride := v.slots.base, v.slots.stride
	if v.slots.at(len(xs) - 1); stride == unsafe.Sizeof(xs[0]) {
		copy(unsafe.Slice((*T)(base), len(xs)), xs)
		return
	}
	for i, x := range xs {
		*(*T)(unsafe.Add(base, uintptr(i)*stride)) = x
	}
}

// Refs is slots of slices, or of pointers, together with the elements that they are to refer to.
type Refs struct{ slots, elements Slots }

// Refer pairs s with elements, which come from [Make] or [Over].
func Refer(s, elements Slots) Refs {
	if k := s.typ.Kind(); k != reflect.Slice && k != reflect.Pointer || s.typ.Elem() != elements.typ ||
		elements.stride != elements.typ.Size() {
		panic(fmt.Sprintf("strided: %v cannot refer to %v", s.typ, elements.typ))
	}
	return Refs{s, elements}
}

type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// Point makes each pointer refer to the element with its own index.
func (r Refs) Point() {
	r.want(reflect.Pointer)
	for i := range r.slots.n {
		*(*unsafe.Pointer)(r.slots.at(i)) = r.elements.at(i)
	}
}

// Cut makes slice i hold the elements from bounds[i] to bounds[i+1], with no spare capacity. None is nil.
func (r Refs) Cut(bounds []int32) {
	r.want(reflect.Slice)
	for i := range r.slots.n {
		from, to := int(bounds[i]), int(bounds[i+1])
		if from < 0 || to < from || to > r.elements.n {
			panic("strided: bounds out of range")
		}
		header := sliceHeader{r.elements.base, to - from, to - from}
		if to > from { // an empty slice at the end would point past it
			header.data = unsafe.Add(header.data, uintptr(from)*r.elements.stride)
		}
		*(*sliceHeader)(r.slots.at(i)) = header
	}
}

// Clear makes slot i nil.
func (r Refs) Clear(i int) {
	if r.slots.typ.Kind() == reflect.Slice {
		*(*sliceHeader)(r.slots.at(i)) = sliceHeader{}
	} else {
		*(*unsafe.Pointer)(r.slots.at(i)) = nil
	}
}

func (r Refs) want(k reflect.Kind) {
	if r.slots.typ.Kind() != k {
		panic(fmt.Sprintf("strided: %v is not a %v", r.slots.typ, k))
	}
}
