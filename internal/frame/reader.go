package frame

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// A Header describes the frame that a [Reader] has reached.
type Header struct {
	Version byte
	Kind    byte
	Size    int64 // of the payload
}

// A Reader reads frames. It never reads ahead, so give it a [bufio.Reader] if
// frames are small. It is of no use after an error.
type Reader struct {
	format Format
	src    io.Reader
	header [HeaderSize]byte
	offset int64 // where the current frame starts
	size   int64 // of the current frame's payload
	unread bool  // that payload is still in src
}

// NewReader returns a Reader of the frames in src.
func (f Format) NewReader(src io.Reader) *Reader {
	return &Reader{format: f, src: src}
}

// Offset returns the number of bytes in the frames read whole. After
// [ErrTorn] it is where to cut the stream, or to read from once it has grown.
func (r *Reader) Offset() int64 { return r.offset }

// Read returns the next frame. The payload is in buf if that has the capacity.
// The error is [io.EOF] itself if the stream ends between frames.
func (r *Reader) Read(buf []byte) (kind byte, payload []byte, err error) {
	h, err := r.Next()
	if err != nil {
		return 0, nil, err
	}
	if int64(cap(buf)) < h.Size {
		buf = make([]byte, h.Size)
	}
	if err := r.Payload(buf[:h.Size]); err != nil {
		return 0, nil, err
	}
	return h.Kind, buf[:h.Size], nil
}

// Next reads the next header, for a caller who chooses where the payload goes.
// A payload that was not read is skipped, unchecked. The error is [io.EOF]
// itself if the stream ends between frames.
func (r *Reader) Next() (Header, error) {
	if r.unread {
		if _, err := io.CopyN(io.Discard, r.src, r.size); err != nil {
			return Header{}, r.locate(torn(err))
		}
		r.advance()
	}
	n, err := io.ReadFull(r.src, r.header[:])
	if n == 0 && errors.Is(err, io.EOF) {
		return Header{}, io.EOF
	}
	if err == nil || errors.Is(err, io.ErrUnexpectedEOF) {
		err = r.check(r.header[:n])
	}
	if err != nil {
		return Header{}, r.locate(err)
	}
	r.size, r.unread = int64(binary.LittleEndian.Uint64(r.header[atLength:])), true
	return Header{Version: r.header[atVersion], Kind: r.header[atKind], Size: r.size}, nil
}

// Payload reads the current frame's payload straight into parts, whose lengths
// must add up to its size, and verifies it.
func (r *Reader) Payload(parts ...[]byte) error {
	if n := totalLen(parts); !r.unread || n != r.size {
		return r.locate(fmt.Errorf("%w: its payload is not the %d bytes expected", ErrDamaged, n))
	}
	for _, part := range parts {
		if _, err := io.ReadFull(r.src, part); err != nil {
			return r.locate(torn(err))
		}
	}
	if checksum(parts...) != binary.LittleEndian.Uint32(r.header[atPayloadSum:]) {
		return r.locate(fmt.Errorf("%w: its payload fails the checksum", ErrDamaged))
	}
	r.advance()
	return nil
}

// check judges a header, which is short if the stream ended there.
func (r *Reader) check(h []byte) error {
	magic := r.format.Magic[:]
	switch {
	case isZero(h):
		return r.checkZeroTail()
	case !bytes.HasPrefix(magic, h[:min(len(h), len(magic))]):
		return fmt.Errorf("%w: it does not start with %q", ErrDamaged, magic)
	case len(h) < HeaderSize:
		return ErrTorn
	case checksum(h[:atHeaderSum]) != binary.LittleEndian.Uint32(h[atHeaderSum:]):
		return fmt.Errorf("%w: its header fails the checksum", ErrDamaged)
	case h[atVersion] > r.format.Version:
		return fmt.Errorf("%w: format version %d, and this program reads up to %d", ErrNewer, h[atVersion], r.format.Version)
	}
	return r.format.checkLimit(binary.LittleEndian.Uint64(h[atLength:]))
}

// checkZeroTail tells a file that a crash left longer than its data, which is
// zeros to the end, from one with a hole in it.
func (r *Reader) checkZeroTail() error {
	buf := make([]byte, 4096)
	for {
		n, err := r.src.Read(buf)
		if !isZero(buf[:n]) {
			return fmt.Errorf("%w: its header is all zeros", ErrDamaged)
		}
		if err != nil {
			return torn(err)
		}
	}
}

func (r *Reader) advance() {
	r.offset += HeaderSize + r.size
	r.unread = false
}

func (r *Reader) locate(err error) error {
	return fmt.Errorf("at byte %d: %w", r.offset, err)
}

func isZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }

// torn interprets an error met inside a frame.
func torn(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return ErrTorn
	}
	return err
}
