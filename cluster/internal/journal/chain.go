package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/shareddir"
)

// Chain is the numbered segments of one worker, over all its attempts. Only the first commit of a number stands, and
// a writer that loses one has to stop, so of two attempts that run side by side only one goes on.
type Chain struct {
	dir  *shareddir.Dir
	base string
	next int
	// Last is the header of the latest sound segment seen, less its lists.
	Last Header
}

// NewChain returns the chain of the worker with that rank, at its start.
func NewChain(dir *shareddir.Dir, rank int) *Chain {
	return &Chain{dir: dir, base: "workers/" + strconv.Itoa(rank)}
}

func (c *Chain) name(number int) string { return c.base + "/" + strconv.Itoa(number) }

// Poll visits the segments that were committed since the last call, and skips those whose header is damaged.
func (c *Chain) Poll(visit func(*Segment)) error { return c.walk(c.next, nil, visit) }

// Scan is [Chain.Poll] after a listing, so that it also steps over missing segments and heeds the notes of damaged entries.
func (c *Chain) Scan(visit func(*Segment)) error {
	names, err := c.dir.List(c.base)
	if err != nil {
		return err
	}
	end, voids := 0, map[int]map[int]bool{}
	for _, name := range names {
		digits, suffix, _ := strings.Cut(name, ".")
		number, err := strconv.Atoi(digits)
		if err != nil {
			continue
		}
		end = max(end, number+1)
		if suffix == "" {
			continue
		}
		data, err := c.dir.Read(path.Join(c.base, name))
		if err != nil {
			return err
		}
		var inputs []int
		_ = json.Unmarshal(data, &inputs) // If the note is lost too, the damage is found once more.
		if voids[number] == nil {
			voids[number] = map[int]bool{}
		}
		for _, input := range inputs {
			voids[number][input] = true
		}
	}
	return c.walk(end, voids, visit)
}

// walk goes on to the first missing segment at or after end.
func (c *Chain) walk(end int, voids map[int]map[int]bool, visit func(*Segment)) error {
	for ; ; c.next++ {
		s, err := ReadSegment(c.dir, c.name(c.next))
		switch missing := errors.Is(err, fs.ErrNotExist); {
		case missing && c.next >= end:
			return nil
		case missing || errors.Is(err, ErrDamaged):
		case err != nil:
			return err
		default:
			s.Void = voids[c.next]
			c.Last = Header{Run: s.Run, Launch: s.Launch, Attempt: s.Attempt}
			visit(s)
		}
	}
}

// Append commits the next segment. The error is fs.ErrExist if another attempt has.
func (c *Chain) Append(b *Builder) error {
	err := b.Commit(c.dir, c.name(c.next))
	if err == nil {
		c.next++
	}
	return err
}

// void notes that the entries of some inputs in a segment are damaged, so that they count as never run.
func void(dir *shareddir.Dir, segment string, inputs []int) error {
	data, err := json.Marshal(inputs)
	if err != nil {
		return err
	}
	return dir.Replace(fmt.Sprintf("%s.void-%d", segment, inputs[0]), data)
}
