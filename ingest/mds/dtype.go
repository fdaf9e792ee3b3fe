package mds

import (
	"encoding/binary"
	"math"
	"strings"
)

// A DType is the type of an array's elements, by its name in NumPy. Elements are little-endian.
type DType string

// The types that the format has.
const (
	Uint8   DType = "uint8"
	Uint16  DType = "uint16"
	Uint32  DType = "uint32"
	Uint64  DType = "uint64"
	Int8    DType = "int8"
	Int16   DType = "int16"
	Int32   DType = "int32"
	Int64   DType = "int64"
	Float16 DType = "float16"
	Float32 DType = "float32"
	Float64 DType = "float64"
)

// Size returns the bytes in an element, or zero if d is not one of the types.
func (d DType) Size() int {
	switch d {
	case Uint8, Int8:
		return 1
	case Uint16, Int16, Float16:
		return 2
	case Uint32, Int32, Float32:
		return 4
	case Uint64, Int64, Float64:
		return 8
	default:
		return 0
	}
}

func (d DType) float() bool  { return strings.HasPrefix(string(d), "f") }
func (d DType) signed() bool { return strings.HasPrefix(string(d), "i") }

// code is how an array states its type: the width in bits, plus one if signed or two if floating.
func (d DType) code() byte {
	switch code := byte(8 * d.Size()); {
	case d.signed():
		return code + 1
	case d.float():
		return code + 2
	default:
		return code
	}
}

func dtypeOf(code byte) DType {
	for _, d := range [...]DType{Uint8, Uint16, Uint32, Uint64, Int8, Int16, Int32, Int64, Float16, Float32, Float64} {
		if d.code() == code {
			return d
		}
	}
	return ""
}

// unsigned reads a little-endian number that is all of p.
func unsigned(p []byte) uint64 {
	var word [8]byte
	copy(word[:], p)
	return binary.LittleEndian.Uint64(word[:])
}

func appendUnsigned(b []byte, n uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(b, n)[:len(b)+size]
}

// integer reads an element of an integer type. A large uint64 comes out negative.
func (d DType) integer(p []byte) int64 {
	if unused := 64 - 8*len(p); d.signed() {
		return int64(unsigned(p)) << unused >> unused
	}
	return int64(unsigned(p))
}

// real reads an element of any type.
func (d DType) real(p []byte) float64 {
	switch d {
	case Float16:
		return fromHalf(uint16(unsigned(p)))
	case Float32:
		return float64(math.Float32frombits(uint32(unsigned(p))))
	case Float64:
		return math.Float64frombits(unsigned(p))
	case Uint64:
		return float64(unsigned(p))
	default:
		return float64(d.integer(p))
	}
}

// value reads an element of any type without loss.
func (d DType) value(p []byte) any {
	switch {
	case d.float():
		return d.real(p)
	case d == Uint64:
		return unsigned(p)
	default:
		return d.integer(p)
	}
}

// A half has a sign, 5 bits of exponent, biased by 15, and 10 bits of fraction.
const (
	halfSign     = 0x8000
	halfInfinity = 0x7c00
	halfNaN      = 0x7e00
)

func fromHalf(h uint16) float64 {
	sign, exponent, fraction := 1-2*float64(h>>15), int(h>>10&31), float64(h&1023)
	switch {
	case h&^halfSign > halfInfinity:
		return math.NaN()
	case exponent == 31:
		return math.Inf(int(sign))
	case exponent == 0:
		return sign * math.Ldexp(fraction, -24)
	default:
		return sign * math.Ldexp(1024+fraction, exponent-25)
	}
}

// toHalf rounds to the nearest half, and to even on a tie.
func toHalf(x float64) uint16 {
	sign := uint16(math.Float64bits(x)>>48) & halfSign
	switch x = math.Abs(x); {
	case math.IsNaN(x):
		return halfNaN
	case x >= 65520:
		return sign | halfInfinity
	}
	exponent := max(math.Ilogb(x), -14)
	// The significand's leading bit, or a carry out of rounding, adds itself to the exponent.
	return sign | (uint16(exponent+14)<<10 + uint16(math.RoundToEven(math.Ldexp(x, 10-exponent))))
}
