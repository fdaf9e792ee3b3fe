package parquet

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/parquet-go/bitpack/unsafecast"

	"github.com/millrace/millrace/ingest/internal/strided"
	"github.com/millrace/millrace/ingest/parquet/internal/colfile"
)

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
)

// naturalScalar is the type that a [Row] gives to a leaf.
func naturalScalar(t colfile.Type) reflect.Type {
	if t.Kind == colfile.Uint && t.Bits == 64 {
		return reflect.TypeFor[uint64]()
	}
	return reflect.TypeOf([...]any{
		colfile.Null: false, colfile.Bool: false, colfile.Int: int64(0), colfile.Uint: int64(0), colfile.Float: 0.0,
		colfile.String: "", colfile.Binary: []byte(nil), colfile.Decimal: json.Number(""),
		colfile.Date: time.Time{}, colfile.Timestamp: time.Time{}, colfile.Time: time.Duration(0),
	}[t.Kind])
}

func isText(n *colfile.Node) bool { return n.Kind == colfile.String || n.Kind == colfile.Binary }

func isInteger(t reflect.Type) bool {
	return t.Kind() >= reflect.Int && t.Kind() <= reflect.Uint64 && t != durationType
}

// scalar adds a leaf to the plan and returns its filler.
func (b *binder) scalar(t reflect.Type, c cell) (fill filler, err error) {
	classes, classified := b.opts.Classes[c.path]
	if isPartition(c.Node) {
		c.Node = partitionAs(c.Node, t, classified)
	}
	b.leaves = append(b.leaves, leaf{Node: c.Node, path: c.path, pooled: isText(c.Node) && isBytes(t), entry: b.entry})
	b.entry = 0
	if classified && isText(c.Node) && isInteger(t) {
		if fill, err = classFiller(t, c, classes); err != nil {
			return nil, err
		}
	} else if fill = scalarFiller(t, c); fill == nil {
		return nil, mismatch(t, c)
	}
	if k := t.Kind(); k == reflect.Slice || k == reflect.Map {
		return fill, nil
	}
	return required(fill, t, c), nil
}

// scalarFiller returns nil if t cannot hold every value of c.
func scalarFiller(t reflect.Type, c cell) filler {
	switch from, to := c.Kind, t.Kind(); {
	case from == colfile.Null:
		return fillZeros
	case from == colfile.Bool && to == reflect.Bool:
		return numbers[bool](c)
	case (from == colfile.Int || from == colfile.Uint) && isInteger(t):
		return integerFiller(t, c)
	case from == colfile.Float && (to == reflect.Float32 || to == reflect.Float64) && t.Bits() >= c.Bits:
		return floatFiller(to, c)
	case isText(c.Node) && to == reflect.String:
		return stringFiller(c)
	case isText(c.Node) && isBytes(t):
		return func(b *block, dst strided.Slots) error { return scatter(b, c, dst, b.columns[c.leaf].Bytes) }
	case from == colfile.Binary && to == reflect.Array && t.Elem().Kind() == reflect.Uint8 && t.Len() == c.Length && c.Length > 0:
		return arrayFiller(c)
	case from == colfile.Decimal && to == reflect.String:
		return each(c, decimalText(c))
	case from == colfile.Decimal && to == reflect.Float64:
		return each(c, decimalFloat(c))
	case (from == colfile.Date || from == colfile.Timestamp) && t == timeType:
		return each(c, func(col *colfile.Block, i int) (time.Time, error) { return instant(c.Type, col, i), nil })
	case from == colfile.Time && t == durationType:
		return each(c, func(col *colfile.Block, i int) (time.Duration, error) {
			return time.Duration(integer(c.Type, col, i)) * c.Unit, nil
		})
	}
	return nil
}

func fillZeros(_ *block, dst strided.Slots) error {
	for slot := range dst.Len() {
		dst.Value(slot).SetZero()
	}
	return nil
}

func integerFiller(t reflect.Type, c cell) filler {
	signed := t.Kind() <= reflect.Int64
	switch {
	case c.Kind == colfile.Int && !signed, t.Bits() < c.Bits, t.Bits() == c.Bits && signed && c.Kind == colfile.Uint:
		return nil
	case c.Bits == 64:
		return numbers[int64](c)
	case t.Bits() == 64 && c.Kind == colfile.Uint:
		return converted[uint32, int64](c)
	case t.Bits() == 64:
		return converted[int32, int64](c)
	case t.Bits() == 32:
		return numbers[int32](c)
	case t.Bits() == 16:
		return converted[int32, int16](c)
	default:
		return converted[int32, int8](c)
	}
}

func floatFiller(to reflect.Kind, c cell) filler {
	switch {
	case c.Bits == 64:
		return numbers[float64](c)
	case c.Bits == 32 && to == reflect.Float32:
		return numbers[float32](c)
	case c.Bits == 32:
		return converted[float32, float64](c)
	case to == reflect.Float32:
		return each(c, func(col *colfile.Block, i int) (float32, error) { return half(col.Bytes[i]), nil })
	default:
		return each(c, func(col *colfile.Block, i int) (float64, error) { return float64(half(col.Bytes[i])), nil })
	}
}

// numbers fills values that are stored as Go holds them.
func numbers[T any](c cell) filler {
	return func(b *block, dst strided.Slots) error {
		return scatter(b, c, dst, unsafecast.Slice[T](b.columns[c.leaf].Fixed))
	}
}

func converted[From int32 | uint32 | float32, To int8 | int16 | int64 | float64](c cell) filler {
	return func(b *block, dst strided.Slots) error {
		from := unsafecast.Slice[From](b.columns[c.leaf].Fixed)
		b.numbers = slices.Grow(b.numbers[:0], len(from))
		to := unsafecast.Slice[To](b.numbers)[:len(from)]
		for i, v := range from {
			to[i] = To(v)
		}
		return scatter(b, c, dst, to)
	}
}

// stringFiller takes over the column's bytes, which nothing else refers to.
func stringFiller(c cell) filler {
	return func(b *block, dst strided.Slots) error {
		b.strings = b.strings[:0]
		for _, value := range b.columns[c.leaf].Bytes {
			b.strings = append(b.strings, unsafecast.String(value))
		}
		return scatter(b, c, dst, b.strings)
	}
}

// scatter spreads a leaf's values over its slots, with zeros for the nulls.
func scatter[T any](b *block, c cell, dst strided.Slots, values []T) error {
	view := strided.As[T](dst)
	if b.dense(c, dst.Len()) {
		view.Copy(values)
		return nil
	}
	defs, err := b.levels(c, dst.Len())
	for slot, def := range defs {
		var v T
		if def == c.Def {
			v, values = values[0], values[1:]
		}
		view.Set(slot, v)
	}
	return err
}

// visit calls f for each slot of a leaf, with the index of its value, or -1 for a null.
func (b *block) visit(c cell, n int, f func(slot, value int)) error {
	if b.dense(c, n) {
		for slot := range n {
			f(slot, slot)
		}
		return nil
	}
	defs, err := b.levels(c, n)
	next := 0
	for slot, def := range defs {
		if def < c.Def {
			f(slot, -1)
			continue
		}
		f(slot, next)
		next++
	}
	return err
}

// each fills values that need working out one by one. A value that fails makes its row a bad record.
func each[T any](c cell, convert func(col *colfile.Block, i int) (T, error)) filler {
	return func(b *block, dst strided.Slots) error {
		col, view, r := &b.columns[c.leaf], strided.As[T](dst), b.rejecter(c)
		return b.visit(c, dst.Len(), func(slot, value int) {
			var v T
			if value >= 0 {
				var err error
				if v, err = convert(col, value); err != nil {
					r.reject(slot, fmt.Errorf("column %q: %w", c.path, err))
				}
			}
			view.Set(slot, v)
		})
	}
}

func arrayFiller(c cell) filler {
	return func(b *block, dst strided.Slots) error {
		return b.visit(c, dst.Len(), func(slot, value int) {
			if array := dst.Value(slot); value < 0 {
				array.SetZero()
			} else {
				copy(array.Bytes(), b.columns[c.leaf].Bytes[value])
			}
		})
	}
}
