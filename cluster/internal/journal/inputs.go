package journal

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"

	"github.com/millrace/millrace/internal/frame"
	"github.com/millrace/millrace/internal/shareddir"
)

// InputsFile is the name of the inputs: an offset of 8 bytes for each chunk, then a frame for each.
const InputsFile = "inputs"

var inputsFormat = frame.Format{Magic: [4]byte{'M', 'R', 'C', 'I'}, Version: 1, Limit: math.MaxInt64}

// WriteInputs stores the encoded chunks, unless they are there and sound.
func WriteInputs(dir *shareddir.Dir, chunks [][]byte) (err error) {
	size := 0
	for _, chunk := range chunks {
		size += 8 + frame.HeaderSize + len(chunk)
	}
	file := make([]byte, 8*len(chunks), size)
	for i, chunk := range chunks {
		binary.LittleEndian.PutUint64(file[8*i:], uint64(len(file)))
		if file, err = inputsFormat.Append(file, 0, chunk); err != nil {
			return err
		}
	}
	if stored, err := dir.Read(InputsFile); err == nil && bytes.Equal(stored, file) {
		return nil
	}
	return dir.Replace(InputsFile, file)
}

// Inputs reads chunks of inputs, one at a time.
type Inputs struct {
	file shareddir.Reader
	path string
	size int64
	buf  []byte
}

// OpenInputs opens what [WriteInputs] wrote.
func OpenInputs(dir *shareddir.Dir) (*Inputs, error) {
	file, size, err := dir.Open(InputsFile)
	return &Inputs{file: file, path: dir.Path(InputsFile), size: size}, err
}

// Chunk returns the bytes of a chunk, which are valid until the next call.
func (in *Inputs) Chunk(i int) ([]byte, error) {
	var entry [8]byte
	if _, err := in.file.ReadAt(entry[:], 8*int64(i)); err != nil {
		return nil, classify(in.path, err)
	}
	offset := int64(min(binary.LittleEndian.Uint64(entry[:]), uint64(in.size)))
	_, chunk, err := inputsFormat.NewReader(io.NewSectionReader(in.file, offset, in.size-offset)).Read(in.buf)
	if err != nil {
		return nil, classify(in.path, err)
	}
	in.buf = chunk
	return chunk, nil
}

// Close closes the file.
func (in *Inputs) Close() error { return in.file.Close() }
