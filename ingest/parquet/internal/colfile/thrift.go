package colfile

import (
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

// maxThriftDepth is four times the depth of Parquet's own structures.
const maxThriftDepth = 32

// unmarshal decodes the Thrift struct at the start of data into v, which then points into data, and returns its
// length. The error is [io.ErrUnexpectedEOF] if data ends first.
func unmarshal(data []byte, v any) (int, error) {
	// The decoder allocates whatever a list claims and recurses without bound, so the structure is walked first.
	r := new(thrift.CompactProtocol).NewReaderFromBytes(data)
	if err := walkThrift(r, thrift.STRUCT, 0); err != nil {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return 0, err
	}
	n := r.BytesRead()
	r.ResetBytes(data[:n])
	return n, thrift.NewDecoder(r).Decode(v)
}

func walkThrift(r thrift.Reader, t thrift.Type, depth int) (err error) {
	if depth > maxThriftDepth {
		return errors.New("nested too deeply")
	}
	switch t {
	case thrift.TRUE, thrift.FALSE, thrift.I8:
		_, err = r.ReadInt8()
	case thrift.I16, thrift.I32, thrift.I64:
		_, err = r.ReadInt64()
	case thrift.DOUBLE:
		_, err = r.ReadFloat64()
	case thrift.BINARY:
		_, err = r.ReadBytes()
	case thrift.LIST, thrift.SET:
		err = walkList(r, depth)
	case thrift.STRUCT:
		err = walkStruct(r, depth)
	default:
		err = fmt.Errorf("unexpected Thrift type %d", t)
	}
	return err
}

func walkList(r thrift.Reader, depth int) error {
	list, err := r.ReadList()
	if err != nil {
		return err
	}
	for range list.Size {
		start := r.BytesRead()
		if err := walkThrift(r, list.Type, depth+1); err != nil {
			return err
		}
		// No list of Parquet's holds empty structs, and a run of zeros would pass for any number of them.
		if list.Type == thrift.STRUCT && r.BytesRead() == start+1 {
			return errors.New("an empty struct in a list")
		}
	}
	return nil
}

func walkStruct(r thrift.Reader, depth int) error {
	for {
		field, err := r.ReadField()
		if err != nil || field.Type == thrift.STOP {
			return err
		}
		if field.Type == thrift.TRUE || field.Type == thrift.FALSE {
			continue // the type is the value
		}
		if err := walkThrift(r, field.Type, depth+1); err != nil {
			return err
		}
	}
}
