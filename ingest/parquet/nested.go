package parquet

import (
	"fmt"
	"reflect"

	"github.com/millrace/millrace/ingest/internal/strided"
	"github.com/millrace/millrace/ingest/parquet/internal/colfile"
)

var (
	anyType  = reflect.TypeFor[any]()
	pairType = reflect.TypeFor[[2]any]()
)

// required wraps the filler of a type that has no nil, so that a null makes its row a bad record.
func required(fill filler, t reflect.Type, c cell) filler {
	return refuseNulls(fill, c, fmt.Errorf("column %q is null, which %v cannot hold (a pointer can)", c.path, t))
}

func refuseNulls(fill filler, c cell, why error) filler {
	if c.outer >= c.Def {
		return fill
	}
	return func(b *block, dst strided.Slots) error {
		if err := fill(b, dst); err != nil {
			return err
		}
		r := b.rejecter(c)
		return b.nulls(c, dst.Len(), func(slot int, def uint8) {
			if def >= c.outer {
				r.reject(slot, why)
			}
		})
	}
}

// present returns c for a filler whose caller deals with c's nulls.
func (c cell) present() cell {
	c.outer = c.Def
	return c
}

func (b *binder) pointer(t reflect.Type, c cell) (filler, error) {
	b.charge(c, t.Elem().Size())
	fill, err := b.value(t.Elem(), c.present())
	return func(b *block, dst strided.Slots) error {
		targets := strided.Make(t.Elem(), dst.Len())
		if err := fill(b, targets); err != nil {
			return err
		}
		pointers := strided.Refer(dst, targets)
		pointers.Point()
		return b.nulls(c, dst.Len(), func(slot int, _ uint8) { pointers.Clear(slot) })
	}, err
}

func (b *binder) list(t reflect.Type, c cell) (filler, error) {
	element := c.inside(c.Fields[0])
	b.charge(element, t.Elem().Size())
	fill, err := b.value(t.Elem(), element)
	return func(b *block, dst strided.Slots) error {
		bounds, err := b.listBounds(c, dst.Len())
		if err != nil {
			return err
		}
		elements, err := b.elements(t.Elem(), int(bounds[dst.Len()]))
		if err != nil {
			return err
		}
		lists := strided.Refer(dst, elements)
		lists.Cut(bounds)
		if err := b.nulls(c, dst.Len(), func(slot int, _ uint8) { lists.Clear(slot) }); err != nil {
			return err
		}
		return fill(b, elements)
	}, err
}

// elements makes room for the elements of a block's lists: in a buffer of the loader's if they are numbers.
func (b *block) elements(t reflect.Type, n int) (strided.Slots, error) {
	size := int64(n) * int64(t.Size())
	if err := b.pool.Check(size); err != nil {
		return strided.Slots{}, err
	}
	if !strided.IsNumber(t) {
		return strided.Make(t, n), nil
	}
	memory, err := b.borrow(size)
	return strided.Over(t, memory), err
}

func (b *binder) mapping(t reflect.Type, c cell) (filler, error) {
	entry := c.inside(c.Fields[0])
	if k := t.Key().Kind(); k == reflect.Interface || len(entry.Fields[0].Fields) > 0 {
		return nil, mismatch(t, c) // such keys may not be hashable
	}
	b.charge(entry, t.Key().Size()+t.Elem().Size())
	fillKeys, err := b.value(t.Key(), entry.inside(entry.Fields[0]))
	if err != nil {
		return nil, err
	}
	fillValues, err := b.value(t.Elem(), entry.inside(entry.Fields[1]))
	return func(b *block, dst strided.Slots) error {
		bounds, err := b.listBounds(c, dst.Len())
		if err != nil {
			return err
		}
		total := int(bounds[dst.Len()])
		if err := b.pool.Check(int64(total) * int64(t.Key().Size()+t.Elem().Size())); err != nil {
			return err
		}
		keys, values := strided.Make(t.Key(), total), strided.Make(t.Elem(), total)
		if err := fillKeys(b, keys); err != nil {
			return err
		}
		if err := fillValues(b, values); err != nil {
			return err
		}
		for slot := range dst.Len() {
			from, to := int(bounds[slot]), int(bounds[slot+1])
			m := reflect.MakeMapWithSize(t, to-from)
			for i := from; i < to; i++ {
				m.SetMapIndex(keys.Value(i), values.Value(i))
			}
			dst.Value(slot).Set(m)
		}
		return b.clearNulls(c, dst)
	}, err
}

func (b *block) clearNulls(c cell, dst strided.Slots) error {
	return b.nulls(c, dst.Len(), func(slot int, _ uint8) { dst.Value(slot).SetZero() })
}

// file fills bytes from a Hugging Face struct of bytes and path.
func (b *binder) file(t reflect.Type, c cell) (filler, error) {
	content, err := c.find("bytes", false)
	if err != nil {
		return nil, err
	}
	content.leaf = c.leaf
	fill, err := b.value(t, content)
	return refuseNulls(fill, content, fmt.Errorf("column %q has no bytes, and its path is never followed", c.path)), err
}

// dynamic fills an interface with the type that a [Row] gives to c.
func (b *binder) dynamic(c cell) (filler, error) {
	t := naturalType(c.Node)
	if _, ok := b.opts.Classes[c.path]; ok && isText(c.Node) {
		t = reflect.TypeFor[int64]()
	}
	b.charge(c, t.Size())
	fill, err := b.value(t, c.present())
	return func(b *block, dst strided.Slots) error {
		values := strided.Make(t, dst.Len())
		if err := fill(b, values); err != nil {
			return err
		}
		for slot := range dst.Len() {
			dst.Value(slot).Set(values.Value(slot))
		}
		return b.clearNulls(c, dst)
	}, err
}

// eachField fills a run of interfaces for each of some fields of a struct, and hands it to use.
func (b *binder) eachField(fields []cell) (func(b *block, n int, use func(field int, values []any)) error, error) {
	fillers := make([]filler, len(fields))
	for i, f := range fields {
		var err error
		if fillers[i], err = b.value(anyType, f); err != nil {
			return nil, err
		}
	}
	return func(b *block, n int, use func(int, []any)) error {
		values := make([]any, n)
		for i, fill := range fillers {
			if err := fill(b, strided.Of(values)); err != nil {
				return err
			}
			use(i, values)
		}
		return nil
	}, nil
}

// row fills a [Row] with the named fields of c, or with all if there are no names.
func (b *binder) row(c cell, names []string) (filler, error) {
	var fields []cell
	for _, name := range names {
		f, err := c.find(name, false)
		if err != nil {
			return nil, err
		}
		fields = append(fields, f)
	}
	if len(names) == 0 {
		names = nil // any capacity is the caller's
		for _, f := range c.Fields {
			fields, names = append(fields, c.inside(f)), append(names, f.Name)
		}
	}
	b.charge(c, uintptr(len(fields))*reflect.TypeFor[Field]().Size())
	each, err := b.eachField(fields)
	return func(b *block, dst strided.Slots) error {
		n, width := dst.Len(), len(fields)
		all, rows := make([]Field, n*width), strided.As[Row](dst)
		for slot := range n {
			rows.Set(slot, all[slot*width:][:width:width])
		}
		if err := each(b, n, func(field int, values []any) {
			for slot, v := range values {
				all[slot*width+field] = Field{Name: names[field], Value: v}
			}
		}); err != nil {
			return err
		}
		return b.clearNulls(c, dst)
	}, err
}

// pair fills an entry of a map as a [Row] holds it.
func (b *binder) pair(c cell) (filler, error) {
	each, err := b.eachField([]cell{c.inside(c.Fields[0]), c.inside(c.Fields[1])})
	return required(func(b *block, dst strided.Slots) error {
		pairs := make([][2]any, dst.Len())
		err := each(b, dst.Len(), func(field int, values []any) {
			for slot, v := range values {
				pairs[slot][field] = v
			}
		})
		strided.As[[2]any](dst).Copy(pairs)
		return err
	}, pairType, c), err
}

func naturalType(n *colfile.Node) reflect.Type {
	switch n.Kind {
	case colfile.Struct:
		return rowType
	case colfile.List:
		return reflect.SliceOf(anyType)
	case colfile.Map:
		return reflect.SliceOf(pairType)
	default:
		return naturalScalar(n.Type)
	}
}
