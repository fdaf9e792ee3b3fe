package merge

import (
	"errors"
	"fmt"
	"io"

	"github.com/millrace/millrace/internal/codec"
	"github.com/millrace/millrace/internal/frame"
)

// A pileFile is a spill file of piles. A pile is sorted values, in frames of a
// block each. However many piles there are, they cost one descriptor.
type pileFile[T any] struct {
	run     *run
	blocks  *codec.Codec[[]T]
	file    SpillFile
	size    int64
	spans   [][2]int64 // where each pile starts and ends
	values  int
	largest int64 // memory size of the largest block
}

func newPileFile[T any](r *run) (*pileFile[T], error) {
	blocks, err := codec.For[[]T]()
	if err != nil {
		return nil, fmt.Errorf("the chunks do not fit in Budget and MaxOpen, and cannot be spilled: %w", err)
	}
	file, err := r.opts.Store.Spill(r.opts.SpillDir)
	if err != nil {
		return nil, fmt.Errorf("spilling: %w", err)
	}
	return &pileFile[T]{run: r, blocks: blocks, file: file}, nil
}

// add writes all the output of t as one pile.
func (p *pileFile[T]) add(t *tournament[T]) error {
	w, start := format.NewWriter(p.file), p.size
	var buf []byte
	for {
		block, bytes, err := t.next()
		if err != nil {
			return err
		}
		if len(block) == 0 {
			break
		}
		if buf, err = p.blocks.Append(buf[:0], &block); err == nil {
			err = w.Write(frameValue, buf)
		}
		if err != nil {
			return fmt.Errorf("spilling: %w", err)
		}
		p.size += frame.HeaderSize + int64(len(buf))
		p.values += len(block)
		p.largest = max(p.largest, bytes)
	}
	p.spans = append(p.spans, [2]int64{start, p.size})
	p.run.opts.Logger.Debug("merge: spilled sorted values", "bytes", p.size-start)
	return nil
}

// cursors returns cursors over the piles numbered from up to to, or to the last.
func (p *pileFile[T]) cursors(from, to int) (cursors []*cursor[T]) {
	var buf []byte // shared, as a block is decoded as soon as it is read
	for _, span := range p.spans[from:min(to, len(p.spans))] {
		size := span[1] - span[0]
		frames := format.NewReader(io.NewSectionReader(p.file, span[0], size))
		cursors = append(cursors, &cursor[T]{chunk: -1, more: func() (_ []T, err error) {
			if frames.Offset() == size {
				return nil, nil
			}
			if _, buf, err = frames.Read(buf); errors.Is(err, io.EOF) {
				return nil, frame.ErrTorn
			} else if err != nil {
				return nil, err
			}
			return p.blocks.Unmarshal(buf)
		}})
	}
	return cursors
}

func (p *pileFile[T]) close() {
	_ = p.file.Close() // nothing in it is wanted
}
