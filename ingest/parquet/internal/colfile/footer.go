package colfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/parquet-go/parquet-go/format"
	"golang.org/x/sys/cpu"
)

const (
	magic          = "PAR1"
	encryptedMagic = "PARE"
	trailerSize    = 8 // the footer's length, then the magic

	// MaxFooter is the largest footer that is read.
	MaxFooter = 256 << 20
	// footerGuess is how much of a file's end is read at once, so that most footers cost one request.
	footerGuess = 64 << 10
)

var (
	// ErrNotParquet reports a file that neither starts nor ends as a Parquet file does.
	ErrNotParquet = errors.New("not a Parquet file")
	// ErrFooter reports a Parquet file whose footer is missing, or makes no sense.
	ErrFooter = errors.New("damaged footer")
)

// A Footer describes a file.
type Footer struct {
	Schema   *Node
	Groups   []Group // those that have rows
	Checksum uint32  // of the footer's bytes
}

// A Group is a row group.
type Group struct {
	Index  int // among all the file's row groups
	Rows   int64
	Chunks []Chunk // by [Node.Column]
}

// A Chunk says where one column of one row group is.
type Chunk struct {
	Offset  int64
	Stored  int64 // bytes in the file
	Size    int64 // bytes after decompression
	Entries int64
	// End is where the file's footer starts. Pages are bounded by it, since early writers understated Stored.
	End   int64
	Codec format.CompressionCodec
	// Err says why the chunk cannot be read. It matters only to those who want this column.
	Err error
}

// These are the parts of format.FileMetaData that reading needs. Leaving out statistics and key-value pairs saves
// their memory, and the whole is refused by that type for faults in parts that we never look at.
type (
	fileMeta struct {
		Schema []format.SchemaElement `thrift:"2,required"`
		Groups []groupMeta            `thrift:"4,required"`
	}
	groupMeta struct {
		Chunks []chunkMeta `thrift:"1,required"`
		Rows   int64       `thrift:"3,required"`
	}
	chunkMeta struct {
		Path   string      `thrift:"1,optional"`
		Column columnMeta  `thrift:"3,optional"`
		Crypto *cryptoMeta `thrift:"8,optional"`
	}
	columnMeta struct {
		Type             format.Type             `thrift:"1,required"`
		Codec            format.CompressionCodec `thrift:"4,required"`
		Entries          int64                   `thrift:"5,required"`
		Size             int64                   `thrift:"6,required"`
		Stored           int64                   `thrift:"7,required"`
		DataOffset       int64                   `thrift:"9,required"`
		DictionaryOffset int64                   `thrift:"11,optional"`
	}
	cryptoMeta struct{}
)

// ReadFooter reads the footer of a file of the given size.
func ReadFooter(r io.ReaderAt, size int64) (*Footer, error) {
	if cpu.IsBigEndian {
		return nil, fmt.Errorf("a big-endian machine: %w", errors.ErrUnsupported)
	}
	data, err := footerBytes(r, size)
	if err != nil {
		return nil, err
	}
	footer, err := parseFooter(data, size-trailerSize-int64(len(data)))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrFooter, err)
	}
	return footer, nil
}

func footerBytes(r io.ReaderAt, size int64) ([]byte, error) {
	tail := make([]byte, min(size, footerGuess))
	if err := readAt(r, tail, size-int64(len(tail))); err != nil {
		return nil, err
	}
	if len(tail) < len(magic)+trailerSize {
		return nil, whyNoFooter(r, size)
	}
	tail, trailer := tail[:len(tail)-trailerSize], tail[len(tail)-trailerSize:]
	if string(trailer[4:]) != magic {
		return nil, whyNoFooter(r, size)
	}
	n := int64(binary.LittleEndian.Uint32(trailer))
	switch {
	case n > size-trailerSize-int64(len(magic)):
		return nil, fmt.Errorf("%w: it claims %d bytes of a file of %d", ErrFooter, n, size)
	case n > MaxFooter:
		return nil, fmt.Errorf("the footer has %d bytes, and the limit is %d", n, MaxFooter)
	case n <= int64(len(tail)):
		return tail[len(tail)-int(n):], nil
	}
	data := make([]byte, n)
	rest := len(data) - len(tail)
	copy(data[rest:], tail)
	return data, readAt(r, data[:rest], size-trailerSize-n)
}

// whyNoFooter tells from its first bytes what a file is that does not end in the magic.
func whyNoFooter(r io.ReaderAt, size int64) error {
	const lfsPointer = "version https://git-lfs"
	head := make([]byte, min(size, int64(len(lfsPointer))))
	if err := readAt(r, head, 0); err != nil {
		return err
	}
	switch start := string(head[:min(len(head), len(magic))]); {
	case size == 0:
		return fmt.Errorf("%w: it is empty", ErrNotParquet)
	case start == magic:
		return fmt.Errorf("%w: the file was cut short, or is still being written", ErrFooter)
	case start == encryptedMagic:
		return fmt.Errorf("the file is encrypted: %w", errors.ErrUnsupported)
	case string(head) == lfsPointer:
		return fmt.Errorf("%w: it is a Git LFS pointer (run git lfs pull)", ErrNotParquet)
	}
	return fmt.Errorf("%w: it starts with %q", ErrNotParquet, head)
}

func parseFooter(data []byte, end int64) (*Footer, error) {
	var meta fileMeta
	if _, err := unmarshal(data, &meta); err != nil {
		return nil, err
	}
	schema, leaves, err := parseSchema(meta.Schema)
	if err != nil {
		return nil, err
	}
	footer := &Footer{Schema: schema, Checksum: crc32.ChecksumIEEE(data)}
	for i, g := range meta.Groups {
		switch {
		case g.Rows == 0:
			continue
		case g.Rows < 0 || g.Rows > maxCount:
			return nil, fmt.Errorf("row group %d claims %d rows", i, g.Rows)
		case len(g.Chunks) != len(leaves):
			return nil, fmt.Errorf("row group %d has %d columns, and the schema %d", i, len(g.Chunks), len(leaves))
		}
		group := Group{Index: i, Rows: g.Rows, Chunks: make([]Chunk, len(leaves))}
		for j, leaf := range leaves {
			group.Chunks[j] = g.Chunks[j].locate(leaf, end)
		}
		footer.Groups = append(footer.Groups, group)
	}
	return footer, nil
}

// maxCount bounds the rows and bytes of a chunk, so that sums of them do not overflow.
const maxCount = 1 << 40

func (m chunkMeta) locate(leaf *Node, end int64) Chunk {
	col := m.Column
	c := Chunk{Offset: col.DataOffset, Stored: col.Stored, Size: col.Size, Entries: col.Entries, End: end, Codec: col.Codec}
	// Some writers give a dictionary offset of 0 for none, or leave it out and start the data with the dictionary.
	if col.DictionaryOffset > 0 && col.DictionaryOffset < c.Offset {
		c.Offset = col.DictionaryOffset
	}
	switch {
	case m.Crypto != nil:
		return Chunk{Err: fmt.Errorf("it is encrypted: %w", errors.ErrUnsupported)}
	case m.Path != "":
		return Chunk{Err: fmt.Errorf("its data is in another file, %q: %w", m.Path, errors.ErrUnsupported)}
	case col.Type != leaf.Physical:
		return Chunk{Err: fmt.Errorf("it is stored as %v, and the schema says %v", col.Type, leaf.Physical)}
	case c.Offset < int64(len(magic)) || c.Offset > end || c.Stored < 0 || c.Stored > end-c.Offset:
		return Chunk{Err: fmt.Errorf("its %d bytes at offset %d are not inside the file", c.Stored, c.Offset)}
	case c.Size < 0 || c.Size > maxCount || c.Entries < 0:
		return Chunk{Err: fmt.Errorf("it claims %d values in %d bytes", c.Entries, c.Size)}
	}
	return c
}

// readAt fills p. The end of the file is an error only if it comes first.
func readAt(r io.ReaderAt, p []byte, offset int64) error {
	if len(p) == 0 {
		return nil
	}
	n, err := r.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case err == nil || errors.Is(err, io.EOF):
		return fmt.Errorf("the file ends at byte %d, sooner than it did", offset+int64(n))
	}
	return err
}
