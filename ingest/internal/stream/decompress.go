package stream

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// A Codec is a kind of compression that covers a whole file.
type Codec string

// The codecs.
const (
	Plain Codec = ""
	Gzip  Codec = "gzip"
	Zlib  Codec = "zlib"
	Zstd  Codec = "zstd"
)

// The most that a codec can shrink its input, which bounds what a small file can make a reader allocate.
const (
	deflateRatio = 1032
	zstdRatio    = 32 << 10
)

// maxWindow is what zstd's highest level needs.
const maxWindow = 128 << 20

var zstdDecoders sync.Pool // they hold megabytes

// Sniff returns the codec whose magic number head starts with. A plain file may start with one by chance, so a format
// looks for its own signs first.
func Sniff(head []byte) Codec {
	switch {
	case len(head) < 4:
		return Plain
	case string(head[:3]) == "\x1f\x8b\x08":
		return Gzip
	case string(head[:4]) == "\x28\xb5\x2f\xfd":
		return Zstd
	case head[0]&0x8f == 0x08 && (int(head[0])<<8|int(head[1]))%31 == 0:
		return Zlib
	default:
		return Plain
	}
}

// Decompress returns a Reader of the decompressed rest of r, which takes r's place: closing it closes r. On failure it
// closes r itself.
func (r *Reader) Decompress(codec Codec) (*Reader, error) {
	if codec == Plain {
		return r, nil
	}
	d := &decompressor{codec: codec, release: func() {}}
	ratio, err := d.open(r)
	if err != nil {
		d.release()
		return nil, errors.Join(d.explain(cut(err)), r.Close())
	}
	return newReader(r.ctx, d, func() error { d.release(); return r.Close() }, saturate(r.size, ratio)), nil
}

type decompressor struct {
	codec   Codec
	source  io.Reader
	rest    *bufio.Reader // what follows the stream, where source does not look at it
	release func()
	err     error
}

func (d *decompressor) open(in io.Reader) (ratio int64, err error) {
	if d.codec == Zstd {
		decoder, _ := zstdDecoders.Get().(*zstd.Decoder)
		if decoder == nil {
			// With a concurrency of one a decoder has no goroutine, so it needs no Close.
			if decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow)); err != nil {
				return 0, err
			}
		}
		d.source, d.release = decoder, func() {
			if decoder.Reset(nil) == nil {
				zstdDecoders.Put(decoder)
			}
		}
		return zstdRatio, decoder.Reset(in)
	}
	// Inflating has a fast path for this very type.
	buffered := bufio.NewReaderSize(in, 32<<10)
	if d.codec == Gzip {
		members := &gzipMembers{in: buffered}
		d.source, err = members, members.start()
	} else {
		d.rest = buffered
		d.source, err = zlib.NewReader(buffered)
	}
	return deflateRatio, err
}

// gzipMembers reads gzip files joined end to end, and passes over zeros after each, as gzip itself does. The tar of
// macOS and the BSDs pads its compressed output so when it writes to a pipe.
type gzipMembers struct {
	in     *bufio.Reader
	member gzip.Reader
}

func (g *gzipMembers) start() error {
	for {
		b, err := g.in.ReadByte()
		if err != nil {
			return err
		}
		if b != 0 {
			err = cmp.Or(g.in.UnreadByte(), g.member.Reset(g.in))
			g.member.Multistream(false)
			return cut(err)
		}
	}
}

func (g *gzipMembers) Read(p []byte) (int, error) {
	n, err := g.member.Read(p)
	if err == io.EOF { //nolint:errorlint // a reader's end is never wrapped
		err = g.start()
	}
	return n, err
}

func (d *decompressor) Read(p []byte) (int, error) {
	if d.err != nil {
		return 0, d.err
	}
	n, err := d.source.Read(p)
	if errors.Is(err, io.EOF) && d.rest != nil {
		if _, err = d.rest.Peek(1); err == nil {
			err = errors.New("more data follows the end of the stream")
		}
	}
	if err != nil {
		d.err = d.explain(err)
	}
	return n, d.err
}

func (d *decompressor) explain(err error) error {
	if err == io.EOF { //nolint:errorlint // a reader's end is never wrapped
		return err
	}
	return fmt.Errorf("decompressing %s: %w", d.codec, cut(err))
}
