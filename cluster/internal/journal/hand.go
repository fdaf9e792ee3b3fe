package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"

	"github.com/millrace/millrace/internal/panics"
	"github.com/millrace/millrace/internal/shareddir"
)

// NoInput is what a [Hand] holds between inputs.
const NoInput = -1

// mapAfter is the number of inputs after which a [Hand] maps its file. A write for each costs more than all else that
// a worker does for an empty input.
const mapAfter = 256

// Hand records which input an attempt is working on, so that it can be named if the process dies. It is never
// synced: the kernel writes it out for a process that crashes, and a node that is lost is no input's fault.
type Hand struct {
	file   shareddir.Writer
	buf    [8]byte
	writes int
	mapped []byte
}

// HandName returns the file of an attempt's [Hand].
func (c *Chain) HandName(attempt int) string { return fmt.Sprintf("%s/hand-%d", c.base, attempt) }

// NewHand starts the record of an attempt.
func (c *Chain) NewHand(attempt int) (*Hand, error) {
	file, err := c.dir.Create(c.HandName(attempt))
	return &Hand{file: file}, err
}

// Hold records an input, or NoInput.
func (h *Hand) Hold(input int) error {
	if h.mapped != nil && h.store(input) == nil {
		return nil
	}
	binary.LittleEndian.PutUint64(h.buf[:], uint64(input+1))
	if _, err := h.file.WriteAt(h.buf[:], 0); err != nil {
		return err
	}
	if h.writes++; h.writes == mapAfter {
		if f, ok := h.file.(*os.File); ok { // Where a file cannot be mapped, the writes go on.
			h.mapped, _ = unix.Mmap(int(f.Fd()), 0, len(h.buf), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		}
	}
	return nil
}

// store writes through the mapping. That faults where a write would fail, and the write then says why.
func (h *Hand) store(input int) (err error) {
	defer panics.Recover(&err)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	binary.LittleEndian.PutUint64(h.mapped, uint64(input+1))
	return nil
}

// Close ends the record.
func (h *Hand) Close() (err error) {
	if h.mapped != nil {
		err = unix.Munmap(h.mapped)
	}
	return errors.Join(err, h.file.Close())
}

// InHand returns the input that the latest attempt last held, or NoInput if that is not known.
func (c *Chain) InHand() int {
	data, err := c.dir.Read(c.HandName(c.Last.Attempt))
	if err != nil || len(data) != 8 {
		return NoInput
	}
	return max(int(binary.LittleEndian.Uint64(data))-1, NoInput)
}
