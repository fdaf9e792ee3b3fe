package cluster

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/millrace/millrace/cluster/internal/journal"
)

// outputDelay is how long a program's children may go on with its output after it has ended.
const outputDelay = 2 * time.Second

// A tap copies a program's output to a writer. Package exec would, but at its WaitDelay it drops what is still in the
// pipe, so a worker that was suspended at the wrong moment would take part of a result for the whole.
type tap struct {
	program *os.File // the end to write to
	ours    *os.File
	copied  chan error
}

func newTap(w io.Writer) (*tap, error) {
	ours, program, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	t := &tap{program: program, ours: ours, copied: make(chan error, 1)}
	go func() {
		_, err := io.Copy(w, ours)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = t.drain(w)
		}
		t.copied <- errors.Join(err, ours.Close())
	}()
	return t, nil
}

// drain copies what the pipe holds now, without waiting.
func (t *tap) drain(w io.Writer) error {
	conn, err := t.ours.SyscallConn()
	if err != nil {
		return err
	}
	held, n := make([]byte, 1<<20), 0 // as much as Linux lets a pipe hold
	if err := conn.Control(func(fd uintptr) { n, _ = syscall.Read(int(fd), held) }); err != nil || n <= 0 {
		return err
	}
	_, err = w.Write(held[:n])
	return err
}

// close returns once all that has been written is copied. Writers that are left get up to delay for more.
func (t *tap) close(delay time.Duration) error {
	_ = t.ours.SetReadDeadline(time.Now().Add(delay)) // it fails if the copy is over
	return errors.Join(t.program.Close(), <-t.copied)
}

// limitedBuffer holds as much as a result may.
type limitedBuffer struct {
	data       []byte
	overflowed bool
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if b.overflowed = b.overflowed || len(b.data)+len(p) > journal.MaxValue; b.overflowed {
		return 0, io.ErrShortWrite
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// tailBuffer keeps the last few kilobytes.
type tailBuffer []byte

func (b *tailBuffer) Write(p []byte) (int, error) {
	const keep = 4 << 10
	*b = append(*b, p...)
	*b = (*b)[max(len(*b)-keep, 0):]
	return len(p), nil
}
