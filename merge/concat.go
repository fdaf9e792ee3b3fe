package merge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/millrace/millrace/internal/frame"
)

// Concat copies the named files to w, in order, one open at a time, and returns
// the number of bytes copied. A file that cannot be opened is a failed item. A
// failure part of the way through a file ends the merge, and is not a
// [*PartialError], since w then holds a part of an item.
//
// With [Options.Checkpoint], w must be a file, opened without [os.O_TRUNC] or
// [os.O_APPEND] and at the same position each time. Whatever follows that
// position, and is not covered by the checkpoint, is replaced. The checkpoint is
// refused if the names, sizes or modification times of the files have changed.
func Concat(ctx context.Context, w io.Writer, fsys fs.FS, names []string, opts Options) (int64, error) {
	in := files{fsys: fsys, names: names}
	r, err := begin(ctx, in, opts)
	if err != nil {
		return 0, err
	}
	defer r.close()
	r.meter.ownBytes = true
	c := &copier{run: r, files: in, dst: w, buf: make([]byte, 256<<10)}
	if opts.Checkpoint != "" {
		var ok bool
		if c.file, ok = w.(rewinder); !ok {
			return 0, fmt.Errorf("merge: a checkpoint needs a file to write to, not a %T", w)
		}
		// WriteAt refuses a file that is open for appending. Its position says
		// nothing of where its output starts, and rewinding would destroy the rest.
		if c.base, err = c.file.Seek(0, io.SeekCurrent); err == nil {
			_, err = c.file.WriteAt(nil, c.base)
		}
		if err != nil {
			return 0, fmt.Errorf("merge: a checkpoint needs a file that can be rewound: %w", err)
		}
	}
	return accumulate(r, c, readFrom(r, Range(0, len(names))))
}

// files describes the input of Concat.
type files struct {
	fsys  fs.FS
	names []string
}

func (f files) Len() int { return len(f.names) }

func (f files) Describe(i int) (string, int64) { return f.names[i], 0 }

func (f files) ID() string {
	type version struct {
		Name           string
		Size, Modified int64
	}
	versions := make([]version, len(f.names))
	for i, name := range f.names {
		versions[i].Name = name
		if info, err := fs.Stat(f.fsys, name); err == nil { // a missing file is dealt with in its turn
			versions[i].Size, versions[i].Modified = info.Size(), info.ModTime().UnixNano()
		}
	}
	return fingerprint(versions)
}

// A rewinder is an output that can be taken back to a checkpoint.
type rewinder interface {
	io.Seeker
	io.WriterAt
	Truncate(size int64) error
	Sync() error
}

// A copier is the accumulator of Concat. Its items are indexes of files.
type copier struct {
	run   *run
	files files
	dst   io.Writer
	buf   []byte

	file    rewinder // dst, if there is a checkpoint
	base    int64    // where in file the output starts
	rewound bool
	written int64 // by whole files
}

// copyStep is how much is copied between looks at the context.
const copyStep = 4 << 20

func (c *copier) Add(index int, _ []int) (int, error) {
	if err := c.rewind(); err != nil {
		return 0, err
	}
	src, err := c.open(index)
	if err != nil {
		return 0, c.run.itemError(index, err)
	}
	defer src.Close()
	for n := int64(copyStep); n == copyStep; {
		if err = c.run.interruption(); err == nil {
			n, err = io.CopyBuffer(c.dst, io.LimitReader(src, copyStep), c.buf)
		}
		if err != nil {
			return 0, fmt.Errorf("copying %s: %w", c.files.names[index], err)
		}
		c.written += n
		c.run.meter.advance(0, n)
	}
	c.run.meter.advance(1, 0)
	return 1, nil
}

func (c *copier) open(index int) (fs.File, error) {
	src, err := c.files.fsys.Open(c.files.names[index])
	if err != nil {
		return nil, err
	}
	if info, err := src.Stat(); err == nil && info.IsDir() {
		return nil, errors.Join(errors.New("is a directory"), src.Close())
	}
	return src, nil
}

// rewind cuts off, once, whatever an earlier merge wrote after its checkpoint.
func (c *copier) rewind() error {
	if c.file == nil || c.rewound {
		return nil
	}
	c.rewound = true
	if err := c.file.Truncate(c.base + c.written); err != nil {
		return err
	}
	_, err := c.file.Seek(c.base+c.written, io.SeekStart)
	return err
}

func (c *copier) Appetite() int          { return 0 }
func (c *copier) Skip(int) error         { return nil }
func (c *copier) Result() (int64, error) { return c.written, c.rewind() }
func (c *copier) Kind() string           { return fmt.Sprintf("Concat at byte %d", c.base) }

// Save makes the output durable before the checkpoint that vouches for it.
func (c *copier) Save(w *frame.Writer) error {
	if err := c.file.Sync(); err != nil {
		return err
	}
	return writeValue(w, frameValue, &c.written)
}

func (c *copier) Load(r *frame.Reader) (err error) {
	if c.written, err = readValue[int64](r, frameValue); err != nil {
		return err
	}
	size, err := c.file.Seek(0, io.SeekEnd)
	if err == nil && size < c.base+c.written {
		err = fmt.Errorf("%w: it covers %d bytes of output, and the file has %d", ErrCheckpointMismatch, c.base+c.written, size)
	}
	return err
}
