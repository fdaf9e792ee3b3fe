package ingest

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/millrace/millrace/internal/codec"
	"github.com/millrace/millrace/internal/frame"
)

// A State is one rank's place in an epoch: what its consumer has received, not
// what was prefetched. Store it with encoding/json, encoding/gob or
// MarshalBinary, and give it to [Options].Resume. It takes a few kilobytes at
// most, whatever the dataset's size; after a change of ranks, and until that
// epoch ends, it takes as much for each former rank.
type State struct{ saved saved }

// Epoch returns the epoch to go on with. That is the next one once the loop over
// an epoch has run to its end.
func (s State) Epoch() int { return s.saved.Epoch }

// Rank returns the rank whose state this is.
func (s State) Rank() int { return s.saved.Rank }

// Batches returns how many batches of that epoch the rank has received.
func (s State) Batches() int64 { return s.saved.At.Batches }

// saved is the stored form of a State. It is never modified once handed out.
type saved struct {
	Dataset   string // fingerprint of the listing
	Seed      uint64
	Shuffle   bool
	Window    int64
	Epoch     int
	Rank      int
	Ranks     int
	BatchSize int
	// Past has an entry for each time that this epoch was shared out anew: where
	// every rank had stopped. The present plan is worked out from it.
	Past [][]position
	At   position
}

// A position is a place in one rank's spans. The zero value is their start.
type position struct {
	Done    bool
	Batches int64
	Dropped int64
	// Reading goes on at the cursors in Open, then with the spans from Next.
	Open []cursor
	Next int
	// Under a window, that is where its oldest run began, and Mix has the rest.
	Mix *mix
}

// A cursor is the next record to read from a span.
type cursor struct {
	Span  int
	Index int64
}

// A mix is the content of a window.
type mix struct {
	Lanes int
	Quota int64
	Clock int64 // before Runs
	Runs  []extent
	Stage int64
	Drawn int // how many of that stage's records were received
}

// A stored state is one frame that holds a saved value. A change to any of the
// types above, or to the order that a seed gives, needs a new version.
var (
	stateFormat = frame.Format{Magic: [4]byte{'m', 'r', 'l', 's'}, Version: 1, Limit: 1 << 30}
	stateCodec  = sync.OnceValues(codec.For[saved])
)

// MarshalBinary implements [encoding.BinaryMarshaler].
func (s State) MarshalBinary() ([]byte, error) {
	c, err := stateCodec()
	var data []byte
	if err == nil {
		data, err = c.Marshal(s.saved)
	}
	if err == nil {
		data, err = stateFormat.Append(nil, 0, data)
	}
	if err != nil {
		return nil, fmt.Errorf("ingest: saving state: %w", err)
	}
	return data, nil
}

// UnmarshalBinary implements [encoding.BinaryUnmarshaler]. It refuses a state
// that is damaged, or of a newer format.
func (s *State) UnmarshalBinary(data []byte) error {
	format := stateFormat
	format.Limit = int64(len(data))
	c, err := stateCodec()
	if err == nil {
		_, data, err = format.NewReader(bytes.NewReader(data)).Read(nil)
	}
	var read saved
	if err == nil {
		read, err = c.Unmarshal(data)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, frame.ErrTooLarge) {
		err = frame.ErrTorn
	}
	if err != nil {
		return fmt.Errorf("ingest: reading state: %w", err)
	}
	s.saved = read
	return nil
}

// MarshalText implements [encoding.TextMarshaler], and so serves JSON. It gives
// the binary form in base64.
func (s State) MarshalText() ([]byte, error) {
	data, err := s.MarshalBinary()
	return base64.StdEncoding.AppendEncode(nil, data), err
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *State) UnmarshalText(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(text))
	if err != nil {
		return fmt.Errorf("ingest: reading state: %w", err)
	}
	return s.UnmarshalBinary(data)
}

// fingerprint identifies a listing.
func fingerprint(parts []Part) string {
	hash := sha256.New()
	var buf []byte
	for _, p := range parts {
		buf = buf[:0]
		for _, n := range [...]int64{int64(len(p.Name)), int64(len(p.Version)), p.Records, p.Bytes} {
			buf = binary.AppendVarint(buf, n)
		}
		buf = append(append(buf, p.Name...), p.Version...)
		hash.Write(buf)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
