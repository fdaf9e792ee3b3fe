package colfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

var errPageSize = errors.New("the page does not have the size that its header states")

// decompress fills dst exactly. The codecs are called directly, because parquet-go's wrappers grow their output
// without limit, and its LZ4 does so for ever on damaged input.
func (s *Scratch) decompress(codec format.CompressionCodec, dst, src []byte) (err error) {
	dst = dst[:len(dst):len(dst)]
	switch codec {
	case format.Snappy:
		err = unsnappy(dst, src)
	case format.Zstd:
		err = s.unzstd(dst, src)
	case format.Gzip:
		err = s.gunzip(dst, src)
	case format.Brotli:
		err = s.unbrotli(dst, src)
	case format.Lz4Raw:
		err = unlz4(dst, src)
	case format.Lz4:
		// Hadoop frames its blocks and early Arrow did not, under the same name.
		if unlz4Hadoop(dst, src) != nil {
			err = unlz4(dst, src)
		}
	default:
		err = errors.ErrUnsupported
	}
	if err != nil {
		return fmt.Errorf("%v compression: %w", codec, err)
	}
	return nil
}

// sized turns a decompressor's result into an error unless it filled dst.
func sized(dst []byte, n int, err error) error {
	if err == nil && n != len(dst) {
		return errPageSize
	}
	return err
}

func unsnappy(dst, src []byte) error {
	n, err := snappy.DecodedLen(src)
	if err := sized(dst, n, err); err != nil {
		return err
	}
	_, err = snappy.Decode(dst, src)
	return err
}

func (s *Scratch) unzstd(dst, src []byte) error {
	d, ok := s.zstd.Get().(*zstd.Decoder)
	if !ok {
		var err error
		if d, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true)); err != nil {
			return err
		}
	}
	defer s.zstd.Put(d)
	out, err := d.DecodeAll(src, dst[:0])
	if err := sized(dst, len(out), err); err != nil {
		return err
	}
	if &out[0] != &dst[0] { // the decoder may move to a larger buffer to have room for its wide copies
		copy(dst, out)
	}
	return nil
}

func (s *Scratch) gunzip(dst, src []byte) error {
	r, ok := s.gzip.Get().(*gzip.Reader)
	if !ok {
		r = new(gzip.Reader)
	}
	defer s.gzip.Put(r)
	if err := r.Reset(bytes.NewReader(src)); err != nil {
		return err
	}
	return drain(dst, r)
}

func (s *Scratch) unbrotli(dst, src []byte) error {
	r, ok := s.brotli.Get().(*brotli.Reader)
	if !ok {
		r = brotli.NewReader(nil)
	}
	if err := r.Reset(bytes.NewReader(src)); err != nil {
		return err
	}
	if err := drain(dst, r); err != nil {
		return err // Reset would not drop the input that r has left
	}
	s.brotli.Put(r)
	return nil
}

// drain reads to the end of r, where gzip verifies its checksum.
func drain(dst []byte, r io.Reader) error {
	if _, err := io.ReadFull(r, dst); err != nil {
		return err
	}
	switch _, err := io.ReadFull(r, make([]byte, 1)); {
	case err == nil:
		return errPageSize
	case !errors.Is(err, io.EOF):
		return err
	}
	return nil
}

func unlz4(dst, src []byte) error {
	n, err := lz4.UncompressBlock(src, dst)
	return sized(dst, n, err)
}

// unlz4Hadoop reads blocks that each follow their two sizes, big-endian.
func unlz4Hadoop(dst, src []byte) error {
	for len(src) >= 8 {
		size, stored := uint64(binary.BigEndian.Uint32(src)), uint64(binary.BigEndian.Uint32(src[4:]))
		if src = src[8:]; size > uint64(len(dst)) || stored > uint64(len(src)) {
			return errPageSize
		}
		if err := unlz4(dst[:size:size], src[:stored]); err != nil {
			return err
		}
		dst, src = dst[size:], src[stored:]
	}
	if len(dst)+len(src) > 0 {
		return errPageSize
	}
	return nil
}
