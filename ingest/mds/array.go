package mds

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// maxAxes is the most that the six bits for them can say.
const maxAxes = 63

// An Array is the value of an "ndarray" column.
type Array struct {
	DType DType
	Shape []int  // not to be modified, for arrays may share it
	Data  []byte // the elements, little-endian, the last axis varying fastest; not aligned
}

// Len returns the number of elements.
func (a Array) Len() int { return len(a.Data) / max(a.DType.Size(), 1) }

// At returns an element, by its position in Data, as an int64, a uint64 (for [Uint64]) or a float64.
func (a Array) At(i int) any { return a.DType.value(a.element(i)) }

// AppendInt64s appends the elements of an array of integers, such as tokens, to dst.
func (a Array) AppendInt64s(dst []int64) ([]int64, error) {
	if a.DType.float() {
		return dst, fmt.Errorf("mds: an array of %s does not hold integers", a.DType)
	}
	for p := range slices.Chunk(a.Data, max(a.DType.Size(), 1)) {
		n := a.DType.integer(p)
		if n < 0 && a.DType == Uint64 {
			return dst, fmt.Errorf("mds: %d does not fit an int64", uint64(n))
		}
		dst = append(dst, n)
	}
	return dst, nil
}

// AppendFloat64s appends the elements to dst.
func (a Array) AppendFloat64s(dst []float64) []float64 {
	for i := range a.Len() {
		dst = append(dst, a.DType.real(a.element(i)))
	}
	return dst
}

func (a Array) element(i int) []byte { return a.Data[i*a.DType.Size():][:a.DType.Size()] }

// arraySize returns the bytes in an array, or -1 if it is empty or more than a shard can hold.
func arraySize(dtype DType, shape []int) int64 {
	size := int64(dtype.Size())
	for _, n := range shape {
		if n < 1 || size > math.MaxUint32/int64(n) {
			return -1
		}
		size *= int64(n)
	}
	return size
}

// Array returns the value of an "ndarray" column. It allocates the shape, unless the column fixes that.
func (f Field) Array() (Array, error) {
	if err := f.check(); err != nil {
		return Array{}, err
	}
	if f.column.family != "ndarray" {
		return Array{}, f.errorf("not an array")
	}
	a, err := f.column.decodeArray(f.data, nil)
	if err != nil {
		return Array{}, f.errorf("%w", err)
	}
	return a, nil
}

// decodeArray reads what the column leaves open, first the type and then the shape, which it appends to shape.
func (c *column) decodeArray(p []byte, shape []int) (Array, error) {
	errHeader := func() (Array, error) { return Array{}, errors.New("the array's header is damaged") }
	dtype := c.dtype
	if dtype == "" && len(p) > 0 {
		dtype, p = dtypeOf(p[0]), p[1:]
	}
	if dtype == "" || (c.shape == nil && len(p) == 0) {
		return errHeader()
	}
	if c.shape != nil {
		shape = c.shape
	} else {
		axes, width := int(p[0]>>2), 1<<(p[0]&3)
		if p = p[1:]; len(p) < axes*width {
			return errHeader()
		}
		for shape = slices.Grow(shape, axes); len(shape) < axes; p = p[width:] {
			shape = append(shape, int(unsigned(p[:width])))
		}
	}
	if arraySize(dtype, shape) != int64(len(p)) {
		return Array{}, fmt.Errorf("%d bytes are not an array of %s of shape %v", len(p), dtype, slices.Clone(shape))
	}
	return Array{DType: dtype, Shape: shape, Data: p}, nil
}

func (c *column) appendArray(b []byte, a Array) ([]byte, error) {
	switch {
	case len(a.Shape) == 0 || len(a.Shape) > maxAxes || arraySize(a.DType, a.Shape) != int64(len(a.Data)):
		return b, fmt.Errorf("%d bytes are not an array of %s of shape %v", len(a.Data), a.DType, a.Shape)
	case (c.dtype != "" && a.DType != c.dtype) || (c.shape != nil && !slices.Equal(a.Shape, c.shape)):
		return b, fmt.Errorf("the array is of %s and of shape %v", a.DType, a.Shape)
	}
	if c.dtype == "" {
		b = append(b, a.DType.code())
	}
	if c.shape == nil {
		log := bits.Len(uint(bits.Len(uint(slices.Max(a.Shape)))-1) / 8) // of the bytes for each axis
		b = append(b, byte(len(a.Shape)<<2|log))
		for _, n := range a.Shape {
			b = appendUnsigned(b, uint64(n), 1<<log)
		}
	}
	return append(b, a.Data...), nil
}
