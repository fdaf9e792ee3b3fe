package journal_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/millrace/millrace/cluster/internal/journal"
	"github.com/millrace/millrace/internal/frame"
	"github.com/millrace/millrace/internal/shareddir"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func valueOf(input int) []byte { return fmt.Appendf(nil, "value %d", input) }

func segment(inputs ...int) *journal.Builder {
	b := &journal.Builder{Header: journal.Header{Run: 1, Launch: 1, Attempt: 1}}
	for _, input := range inputs {
		b.Add(input, valueOf(input), false)
	}
	return b
}

// sound returns the inputs whose values a reader gets, having checked that those are the right ones.
func sound(t *testing.T, dir *shareddir.Dir, inputs int) (n int) {
	t.Helper()
	index := journal.NewIndex(dir, inputs, 2)
	must(t, index.Poll(1))
	var locations []journal.Location
	for input := range inputs {
		if index.Has(input) {
			locations = append(locations, index.Locate(input))
		}
	}
	for v, err := range journal.Values(dir, locations) {
		if must(t, err); v.Damaged {
			continue
		}
		if n++; !bytes.Equal(v.Data, valueOf(v.Input)) {
			t.Fatalf("input %d has the value %q", v.Input, v.Data)
		}
	}
	return n
}

func TestNoDamageToASegmentPassesForAValueOrCostsItsNeighbour(t *testing.T) {
	dir := shareddir.Memory()
	chain := journal.NewChain(dir, 0)
	must(t, errors.Join(chain.Append(segment(0, 1, 2)), chain.Append(segment(3))))
	whole, err := dir.Read("workers/0/0")
	if must(t, err); sound(t, dir, 4) != 4 {
		t.Fatal("sound values were not read")
	}
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 0x10
		for _, damaged := range [][]byte{flipped, whole[:i]} {
			must(t, dir.Replace("workers/0/0", damaged))
			if n := sound(t, dir, 4); n < 1 || n > 3 {
				t.Fatalf("with damage at byte %d, %d values were read", i, n)
			}
		}
	}
}

func TestOfTwoWritersOnlyOneGoesOn(t *testing.T) {
	dir := shareddir.Memory()
	old, replacement := journal.NewChain(dir, 0), journal.NewChain(dir, 0)
	must(t, old.Append(segment(0)))
	must(t, replacement.Scan(func(*journal.Segment) {}))
	must(t, replacement.Append(segment()))
	if err := old.Append(segment(1)); !errors.Is(err, fs.ErrExist) || sound(t, dir, 2) != 1 {
		t.Errorf("the old writer got %v", err)
	}
}

func TestValuesLargerThanOneReadComeBackWhole(t *testing.T) {
	dir, b := shareddir.Memory(), segment()
	sizes := []int{700 << 10, 700 << 10, 0, 3 << 20, 1}
	for input, size := range sizes {
		b.Add(input, bytes.Repeat([]byte{byte(input)}, size), false)
	}
	index := journal.NewIndex(dir, len(sizes), 1)
	must(t, errors.Join(journal.NewChain(dir, 0).Append(b), index.Poll(1)))
	var locations []journal.Location
	for input := range sizes {
		locations = append(locations, index.Locate(input))
	}
	for v, err := range journal.Values(dir, locations) {
		if err != nil || v.Damaged || !bytes.Equal(v.Data, bytes.Repeat([]byte{byte(v.Input)}, sizes[v.Input])) {
			t.Errorf("input %d: %d bytes, error %v", v.Input, len(v.Data), err)
		}
	}
}

func TestVersion1InputsOpen(t *testing.T) {
	fixture, err := os.ReadFile("../../testdata/job-v1/inputs")
	must(t, err)
	dir := shareddir.Memory()
	must(t, dir.Replace(journal.InputsFile, fixture))
	inputs, err := journal.OpenInputs(dir)
	must(t, err)
	if chunk, err := inputs.Chunk(1); err != nil || !bytes.HasSuffix(chunk, []byte("fail")) {
		t.Errorf("got %q, %v", chunk, err)
	}
}

func TestANewerVersionIsNotTakenForDamage(t *testing.T) {
	newer := func(magic string, prefix ...byte) []byte {
		data, err := frame.Format{Magic: [4]byte([]byte(magic)), Version: 2, Limit: 1}.Append(prefix, 0)
		must(t, err)
		return data
	}
	dir := shareddir.Memory()
	must(t, errors.Join(dir.Commit("workers/0/0", newer("MRCS")), dir.Commit(journal.InputsFile, newer("MRCI", 8, 0, 0, 0, 0, 0, 0, 0))))
	inputs, err := journal.OpenInputs(dir)
	must(t, err)
	_, err = inputs.Chunk(0)
	for _, err := range []error{err, journal.NewIndex(dir, 1, 1).Poll(1)} {
		if !errors.Is(err, frame.ErrNewer) || errors.Is(err, journal.ErrDamaged) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAHandIsSeenWithoutBeingClosed(t *testing.T) {
	dir := shareddir.Disk(t.TempDir())
	chain := journal.NewChain(dir, 0)
	hand, err := chain.NewHand(0)
	must(t, err)
	defer hand.Close()
	for input := journal.NoInput; input < 1000; input++ {
		if must(t, hand.Hold(input)); chain.InHand() != input {
			t.Fatalf("it holds %d, want %d", chain.InHand(), input)
		}
	}
	// A mapping faults beyond the end of its file.
	must(t, os.Truncate(dir.Path(chain.HandName(0)), 0))
	if must(t, hand.Hold(7)); chain.InHand() != 7 {
		t.Errorf("after a fault it holds %d", chain.InHand())
	}
}
