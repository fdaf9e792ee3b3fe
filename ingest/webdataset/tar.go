package webdataset

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/millrace/millrace/ingest/internal/stream"
)

// This is a reader of its own because archive/tar allocates for every member, and takes a shard that was cut or
// zero-filled between two members for a whole one.

const (
	blockSize = 512
	// maxExtension bounds a long name or a PAX header, as archive/tar does.
	maxExtension = 1 << 20
)

// A member is a tar header, with the extensions before it applied.
type member struct {
	name []byte
	size int64
	kind byte
}

// Type flags.
const (
	typeRegular    = '0'
	typeHardLink   = '1'
	typeSymlink    = '2'
	typeFIFO       = '6'
	typeContiguous = '7'
	typeLongName   = 'L'
	typeLongLink   = 'K'
	typeSparse     = 'S'
	typePAX        = 'x'
	typeGlobalPAX  = 'g'
)

type tarReader struct {
	*stream.Reader
	member    // the last read
	extension []byte
}

// next moves to the next member, once the caller has read or skipped all the data of the last. At the proper end of
// the archive the error is io.EOF.
func (t *tarReader) next() error {
	t.member = member{name: t.name[:0], size: -1}
	for extended := false; ; extended = true {
		if err := t.Skip(-t.Offset() & (blockSize - 1)); err != nil {
			return err
		}
		header, err := t.Next(blockSize)
		switch {
		case errors.Is(err, io.EOF):
			return fmt.Errorf("no end-of-archive mark: %w", stream.ErrCut)
		case err != nil:
			return err
		case !extended && zero(header):
			return t.end()
		}
		size, ok := parseNumber(header[124:136])
		if !ok || !validHeader(header) {
			if t.Offset() == blockSize {
				return errors.New("not a tar file, or damaged at its start")
			}
			return fmt.Errorf("the tar header at byte %d is damaged", t.Offset()-blockSize)
		}
		switch kind := header[156]; kind {
		case typePAX, typeLongName:
			err = t.extend(kind, size)
		case typeGlobalPAX, typeLongLink:
			err = t.Skip(size)
		default:
			t.apply(header, size)
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// apply takes from a header what no extension has given.
func (t *tarReader) apply(header []byte, size int64) {
	if len(t.name) == 0 {
		if prefix := cString(header[345:500]); len(prefix) > 0 && string(header[257:263]) == "ustar\x00" {
			t.name = append(append(t.name, prefix...), '/')
		}
		t.name = append(t.name, cString(header[:100])...)
	}
	if t.kind == 0 {
		t.kind = header[156]
	}
	if t.kind == 0 || t.kind == typeContiguous {
		t.kind = typeRegular
	}
	switch {
	case typeHardLink <= t.kind && t.kind <= typeFIFO:
		t.size = 0 // these have no data, whatever size they state
	case t.size < 0:
		t.size = size
	}
}

func (t *tarReader) extend(kind byte, size int64) error {
	at := t.Offset() - blockSize
	if size > maxExtension {
		return fmt.Errorf("the extended header at byte %d claims %d bytes", at, size)
	}
	t.extension = append(t.extension[:0], make([]byte, size)...)
	if err := t.ReadFull(t.extension); err != nil {
		return err
	}
	if kind == typeLongName {
		t.name = append(t.name[:0], cString(t.extension)...)
	} else if !t.applyPAX(t.extension) {
		return fmt.Errorf("the extended header at byte %d is damaged", at)
	}
	return nil
}

// applyPAX applies records of the form "LENGTH KEY=VALUE\n".
func (t *tarReader) applyPAX(records []byte) bool {
	for len(records) > 0 {
		digits, _, _ := bytes.Cut(records, []byte(" "))
		length, err := strconv.Atoi(string(digits))
		if err != nil || length < len(digits)+2 || length > len(records) || records[length-1] != '\n' {
			return false
		}
		key, value, _ := bytes.Cut(records[len(digits)+1:length-1], []byte("="))
		records = records[length:]
		switch {
		case len(value) == 0:
		case string(key) == "path":
			t.name = append(t.name[:0], value...)
		case string(key) == "size":
			size, err := strconv.ParseUint(string(value), 10, 62)
			if err != nil {
				return false
			}
			t.size = int64(size)
		case bytes.HasPrefix(key, []byte("GNU.sparse.")):
			t.kind = typeSparse
		}
	}
	return true
}

// end is called after a block of zeros. It returns io.EOF if the rest is what a writer would have put there.
func (t *tarReader) end() error {
	start := t.Offset() - blockSize
	for {
		block, err := t.Next(blockSize)
		switch {
		case !zero(block):
			return fmt.Errorf("data follows the zeros at byte %d: the shard is damaged, or is two tar files joined", start)
		case err == nil:
		case len(block) == 0 && !errors.Is(err, io.EOF):
			return err
		case !padding(t.Offset()-start, t.Offset()):
			return fmt.Errorf("the last %d bytes are zeros, too many for padding: the shard was not written in full, "+
				"or was made with an unusual tar --blocking-factor", t.Offset()-start)
		case errors.Is(err, io.EOF):
			return io.EOF
		default:
			return err
		}
	}
}

// padding reports whether a writer would end an archive of the given size with so many zeros: two blocks, and then
// just enough to fill a record, which is 10 KiB by default and a power of two by choice.
func padding(zeros, size int64) bool {
	const usualRecord, maxRecord = 10 << 10, 1 << 20
	extra := zeros - 2*blockSize
	return extra < min(size&-size, maxRecord) || (extra < usualRecord && size%usualRecord == 0)
}

// validHeader verifies a header's checksum: the sum of its bytes, with spaces in place of the checksum itself.
func validHeader(header []byte) bool {
	want, ok := parseNumber(header[148:156])
	const evenBytes = 0x00ff00ff00ff00ff
	var lanes uint64 // four sums of 16 bits
	for p := header[:blockSize]; len(p) >= 8; p = p[8:] {
		word := binary.LittleEndian.Uint64(p)
		lanes += word&evenBytes + word>>8&evenBytes
	}
	sum := int64(lanes&0xffff + lanes>>16&0xffff + lanes>>32&0xffff + lanes>>48)
	for _, b := range header[148:156] {
		sum += ' ' - int64(b)
	}
	if sum != want {
		// Some old writers summed signed bytes.
		for _, b := range header {
			sum -= int64(b>>7) << 8
		}
	}
	return ok && sum == want
}

// parseNumber parses a field that is octal or, if its top bit is set, big-endian binary.
func parseNumber(field []byte) (n int64, ok bool) {
	if field[0] == 0x80 {
		for _, b := range field[1:] {
			if n >= 1<<54 {
				return 0, false
			}
			n = n<<8 | int64(b)
		}
		return n, true
	}
	for len(field) > 0 && field[0] == ' ' {
		field = field[1:]
	}
	for _, b := range field {
		if b < '0' || b > '7' {
			return n, b == 0 || b == ' '
		}
		n = n<<3 | int64(b-'0')
	}
	return n, true
}

func cString(field []byte) []byte {
	text, _, _ := bytes.Cut(field, []byte{0})
	return text
}

func zero(block []byte) bool {
	var zeros [blockSize]byte
	return bytes.Equal(block, zeros[:len(block)])
}
