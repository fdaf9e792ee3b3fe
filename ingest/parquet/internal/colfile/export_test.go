package colfile

import (
	"bytes"

	"github.com/parquet-go/parquet-go/format"
)

// ReadInPlace reads a Snappy page of the given size where it lies, in the pieces of step bytes that order lists. It
// also says whether that came to decompressing the whole page.
func ReadInPlace(page []byte, size, step int, order []int) (content []byte, whole bool, err error) {
	b := body{
		size: size, lazy: true,
		origin: extent{src: bytes.NewReader(page), stored: int64(len(page)), codec: format.Snappy},
		in:     &Input{Check: func(int64) error { return nil }, Scratch: new(Scratch)},
	}
	if err := b.leave(); err != nil {
		return nil, false, err
	}
	content = make([]byte, size)
	for _, i := range order {
		if err := b.read(content[i*step:min((i+1)*step, size)], i*step); err != nil {
			return nil, false, err
		}
	}
	return content, !b.lazy, nil
}

// ParseSchema returns the root of a flattened schema.
func ParseSchema(flat []format.SchemaElement) (*Node, error) {
	root, _, err := parseSchema(flat)
	return root, err
}
