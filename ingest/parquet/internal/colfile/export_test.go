package colfile

import (
	"bytes"

	"github.com/parquet-go/parquet-go/format"
)

// ReadStored reads a Snappy page of the given size where it lies, step bytes at a time.
func ReadStored(page []byte, size, step int) ([]byte, error) {
	b := body{
		size: size, lazy: true,
		origin: extent{src: bytes.NewReader(page), stored: int64(len(page)), codec: format.Snappy},
		in:     &Input{Check: func(int64) error { return nil }, Scratch: new(Scratch)},
	}
	if err := b.leave(); err != nil {
		return nil, err
	}
	out := make([]byte, size)
	for at := 0; at < size; at += step {
		if err := b.read(out[at:min(at+step, size)], at); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// ParseSchema returns the root of a flattened schema.
func ParseSchema(flat []format.SchemaElement) (*Node, error) {
	root, _, err := parseSchema(flat)
	return root, err
}
