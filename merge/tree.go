package merge

import (
	"fmt"
	"io"
	"math"

	"github.com/millrace/millrace/internal/codec"
	"github.com/millrace/millrace/internal/frame"
	"github.com/millrace/millrace/internal/panics"
)

// A tree is the reduction of the items so far. It works like a binary counter:
// it holds a subtree for each bit that is set in their number, largest first,
// and two of one size are combined at once. So the shape of the whole depends
// on indexes alone, however the items were grouped on their way in.
type tree[T any] struct {
	run     *run
	combine func(a, b T) (T, error)
	scale   scale[T]
	nodes   []node[T]
	pinned  bool // T cannot be stored, so nothing is spilled
}

// A shape places a subtree: it stands for 2^Level items from Start.
type shape struct {
	Start, Level int
	Empty        bool // all of them were dropped
}

func (s shape) end() int { return s.Start + 1<<s.Level }

type node[T any] struct {
	shape
	value T
	bytes int64     // of value; 0 until measured
	spill SpillFile // holds value instead, if not nil
}

// end returns the index that follows the items in t.
func (t *tree[T]) end() int {
	if len(t.nodes) == 0 {
		return 0
	}
	return t.nodes[len(t.nodes)-1].end()
}

// push adds the subtree that follows those in t.
func (t *tree[T]) push(n node[T]) (err error) {
	for len(t.nodes) > 0 && t.nodes[len(t.nodes)-1].Level == n.Level {
		if n, err = t.join(n, n.end()); err != nil {
			return err
		}
		n.Level++
	}
	t.nodes = append(t.nodes, n)
	return nil
}

// join pops the last node, and combines it with right, which ends at end.
func (t *tree[T]) join(right node[T], end int) (node[T], error) {
	last := len(t.nodes) - 1
	left := t.nodes[last]
	t.nodes[last] = node[T]{}
	t.nodes = t.nodes[:last]
	if left.spill != nil {
		defer left.spill.Close()
		var err error
		if left.value, err = readValue[T](left.spilled(), frameValue); err != nil {
			return left, fmt.Errorf("reading a spill file: %w", err)
		}
	}

	joined := node[T]{shape: left.shape, value: left.value}
	switch {
	case left.Empty:
		joined.value, joined.Empty = right.value, right.Empty
	case !right.Empty:
		err := panics.Call(func() (err error) {
			joined.value, err = t.combine(left.value, right.value)
			return err
		})
		if err != nil {
			return joined, combineError(Span{left.Start, end}, err)
		}
		t.run.meter.beats.Add(1)
	}
	return joined, nil
}

func (t *tree[T]) Skip(index int) error {
	return t.push(node[T]{shape: shape{Start: index, Empty: true}})
}

// Result combines the subtrees from the smallest up.
func (t *tree[T]) Result() (value T, err error) {
	end := t.end()
	total := node[T]{shape: shape{Empty: true}}
	for len(t.nodes) > 0 && err == nil {
		total, err = t.join(total, end)
	}
	return total.value, err
}

// shed spills the subtrees that will be wanted last, until the rest fit in their
// share of the budget. The newest always stays.
func (t *tree[T]) shed() error {
	if t.scale.deep == nil && t.scale.unit < maxBatchBytes {
		return nil
	}
	held := int64(0)
	for i := len(t.nodes) - 1; i >= 0 && !t.pinned; i-- {
		n := &t.nodes[i]
		if n.spill != nil || n.Empty {
			continue
		}
		if n.bytes == 0 {
			n.bytes = t.scale.size(&n.value)
		}
		if held += n.bytes; held > t.run.opts.eighths(1) && i < len(t.nodes)-1 {
			if err := t.spill(n); err != nil {
				return fmt.Errorf("spilling a partial result: %w", err)
			}
		}
	}
	return nil
}

func (t *tree[T]) spill(n *node[T]) (err error) {
	opts := t.run.opts
	if _, err := codec.For[T](); err != nil {
		t.pinned = true
		opts.Logger.Warn("merge: partial results are over budget, and stay in memory", "error", err)
		return nil
	}
	file, err := opts.Store.Spill(opts.SpillDir)
	if err != nil {
		return err
	}
	n.spill = file
	if err := writeValue(format.NewWriter(file), frameValue, &n.value); err != nil {
		return err
	}
	var zero T
	n.value = zero
	opts.Logger.Debug("merge: spilled a partial result", "bytes", n.bytes)
	return nil
}

func (n *node[T]) spilled() *frame.Reader {
	return format.NewReader(io.NewSectionReader(n.spill, 0, math.MaxInt64))
}

func (t *tree[T]) close() {
	for _, n := range t.nodes {
		if n.spill != nil {
			_ = n.spill.Close() // nothing in it is wanted
		}
	}
}

// Save writes the shapes, then a frame for each value.
func (t *tree[T]) Save(w *frame.Writer) error {
	shapes := make([]shape, len(t.nodes))
	for i, n := range t.nodes {
		shapes[i] = n.shape
	}
	err := writeValue(w, frameNodes, &shapes)
	var buf []byte
	for i := 0; i < len(t.nodes) && err == nil; i++ {
		switch n := &t.nodes[i]; {
		case n.Empty:
		case n.spill == nil:
			err = writeValue(w, frameValue, &n.value)
		default:
			if _, buf, err = n.spilled().Read(buf); err == nil {
				err = w.Write(frameValue, buf)
			}
		}
	}
	return err
}

func (t *tree[T]) Load(r *frame.Reader) error {
	shapes, err := readValue[[]shape](r, frameNodes)
	if err != nil {
		return err
	}
	for _, s := range shapes {
		n := node[T]{shape: s}
		if !s.Empty {
			if n.value, err = readValue[T](r, frameValue); err != nil {
				return err
			}
		}
		t.nodes = append(t.nodes, n)
		if err := t.shed(); err != nil {
			return err
		}
	}
	return nil
}
