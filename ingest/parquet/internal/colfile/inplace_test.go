package colfile_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/klauspost/compress/snappy"

	"github.com/millrace/millrace/ingest/parquet/internal/colfile"
)

// anyTags returns a Snappy block that uses every form of tag, with copies from near and far that may overlap.
func anyTags(seed uint64, tags int) []byte {
	source := rand.NewChaCha8([32]byte{byte(seed)})
	rng, size := rand.New(source), 0
	var block []byte
	for range tags {
		kind, length := rng.IntN(6), 1+rng.IntN(60)
		back := 1 + rng.IntN(max(1, size>>rng.IntN(16)))
		switch {
		case size == 0 || kind == 0:
			block = append(block, byte(length-1)<<2)
		case kind < 3:
			extra := 1 + rng.IntN(4)
			length = 1 + rng.IntN(min(1<<(8*extra), 6000))
			block = append(block, byte(59+extra)<<2)
			block = binary.LittleEndian.AppendUint32(block, uint32(length-1))[:len(block)+extra]
		case kind == 3 && back < 1<<11:
			length = 4 + length%8
			block = append(block, byte(back>>8<<5|(length-4)<<2|1), byte(back))
		case kind == 4 && back < 1<<16:
			block = binary.LittleEndian.AppendUint16(append(block, byte(length-1)<<2|2), uint16(back))
		default:
			block = binary.LittleEndian.AppendUint32(append(block, byte(length-1)<<2|3), uint32(back))
		}
		if size == 0 || kind < 3 {
			block = append(block, make([]byte, length)...)
			_, _ = source.Read(block[len(block)-length:])
		}
		size += length
	}
	return append(binary.AppendUvarint(nil, uint64(size)), block...)
}

// inFragments returns compressible content, and a block of it as Google's Snappy writes one.
func inFragments(size int) (content, block []byte) {
	rng := rand.New(rand.NewPCG(1, 2))
	for len(content) < size {
		for range rng.IntN(1 << rng.IntN(10)) {
			content = append(content, byte(rng.Uint32()))
		}
		content = append(content, content[len(content)-rng.IntN(1+min(len(content), 300)):]...)
	}
	content, block = content[:size], binary.AppendUvarint(nil, uint64(size))
	for fragment := range slices.Chunk(content, 64<<10) {
		encoded := snappy.Encode(nil, fragment)
		_, n := binary.Uvarint(encoded)
		block = append(block, encoded[n:]...)
	}
	return content, block
}

func inOrder(size, step int) []int {
	order := make([]int, (size+step-1)/step)
	for i := range order {
		order[i] = i
	}
	return order
}

func TestACompressedPageIsReadAFragmentAtATime(t *testing.T) {
	for _, size := range []int{9000, 64 << 10, 64<<10 + 1, 1 << 20, 1_000_000} {
		want, block := inFragments(size)
		for _, step := range []int{4, 10_000, 64 << 10, 300_000} {
			order := inOrder(size, step)
			if step > 10_000 {
				slices.Reverse(order)
			}
			if got, whole, err := colfile.ReadInPlace(block, size, step, order); err != nil || whole || !bytes.Equal(got, want) {
				t.Errorf("%d bytes in steps of %d: %v; whole: %v; equal: %v", size, step, err, whole, bytes.Equal(got, want))
			}
		}
	}
}

func TestAPageThatIsReadOverAndOverIsDecompressedOnce(t *testing.T) {
	want, block := inFragments(1 << 20)
	order := slices.Repeat(inOrder(len(want), 10_000), 3)
	if got, whole, err := colfile.ReadInPlace(block, len(want), 10_000, order); err != nil || !whole || !bytes.Equal(got, want) {
		t.Errorf("%v; whole: %v; equal: %v", err, whole, bytes.Equal(got, want))
	}
}

// FuzzReadInPlace holds reading in place to what the decompressor makes of the same bytes.
func FuzzReadInPlace(f *testing.F) {
	for seed := range uint64(20) {
		block := anyTags(seed, int(1+seed*seed))
		f.Add(block, uint16(seed*seed*seed))
		f.Add(block[:len(block)-1], uint16(100))
		f.Add(append(block, 0, 0), uint16(100))
	}
	f.Add(anyTags(0, 9000), uint16(50_000)) // so many that it gives up and decompresses
	content, block := inFragments(140_000)
	f.Add(block, uint16(30_000))
	f.Add(block[:len(block)-1], uint16(30_000))
	f.Add(append(block, 0, 0), uint16(30_000))
	f.Add(snappy.Encode(nil, content), uint16(30_000)) // with copies from one fragment to the next
	f.Fuzz(func(t *testing.T, block []byte, step uint16) {
		size, err := snappy.DecodedLen(block)
		if err != nil || size == 0 || size > 16<<20 {
			return
		}
		// Decode also takes the tags of S2, which a page may or may not get away with.
		want, wantErr := snappy.Decode(nil, block)
		_, strictErr := snappy.DecodeStrict(nil, block)
		got, _, err := colfile.ReadInPlace(block, size, 1+int(step), inOrder(size, 1+int(step)))
		if err != nil && strictErr == nil || err == nil && (wantErr != nil || !bytes.Equal(got, want)) {
			t.Fatalf("got %d bytes and %v; want %d and %v", len(got), err, len(want), wantErr)
		}
	})
}
