package ingest

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
)

// A State is one rank's place in an epoch: what its consumer has received, not
// what was prefetched. Store it with encoding/json, encoding/gob or
// MarshalBinary, and give it to [Options].Resume. It does not grow with the dataset.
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
	Dataset   string `json:"dataset"` // fingerprint of the listing
	Seed      uint64 `json:"seed,string"`
	Shuffle   bool   `json:"shuffle"`
	Window    int64  `json:"window_bytes"`
	Epoch     int    `json:"epoch"`
	Rank      int    `json:"rank"`
	Ranks     int    `json:"ranks"`
	BatchSize int    `json:"batch_size"`
	// Past has an entry for each time that this epoch was shared out anew: where
	// every rank had stopped. The present plan is worked out from it.
	Past [][]position `json:"past,omitempty"`
	At   position     `json:"at"`
}

// A position is a place in one rank's spans. The zero value is their start.
type position struct {
	Done    bool  `json:"done,omitempty"`
	Batches int64 `json:"batches,omitempty"`
	Skipped int64 `json:"skipped,omitempty"`
	// Reading goes on at the cursors in Open, then with the spans from Next.
	Open []cursor `json:"open,omitempty"`
	Next int      `json:"next,omitempty"`
	// Under a window, that is where its oldest run began, and Mix has the rest.
	Mix *mix `json:"mix,omitempty"`
}

// A cursor is the next record to read from a span.
type cursor struct {
	Span  int   `json:"span"`
	Index int64 `json:"index"`
}

// A mix is the content of a window.
type mix struct {
	Lanes int      `json:"lanes"`
	Quota int64    `json:"quota"`
	Clock int64    `json:"clock"` // before Runs
	Runs  []extent `json:"runs"`
	Stage int64    `json:"stage"`
	Drawn int      `json:"drawn"` // how many of that stage's records were received
}

const stateVersion = 1

// envelope is what goes around a saved state, so that an edited or damaged one
// is refused and not resumed in the wrong place.
type envelope struct {
	Version  int             `json:"version"`
	Checksum uint32          `json:"crc32"` // of the state as json.Marshal writes it
	State    json.RawMessage `json:"state"`
}

// MarshalJSON implements [json.Marshaler].
func (s State) MarshalJSON() ([]byte, error) {
	body, err := json.Marshal(s.saved)
	if err != nil {
		return nil, fmt.Errorf("ingest: saving state: %w", err)
	}
	return json.Marshal(envelope{stateVersion, crc32.ChecksumIEEE(body), body})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *State) UnmarshalJSON(data []byte) error {
	if bytes.Equal(data, []byte("null")) {
		return nil
	}
	var outer envelope
	if err := json.Unmarshal(data, &outer); err != nil {
		return fmt.Errorf("ingest: reading state: %w", err)
	}
	if err := checkVersion("state", outer.Version, stateVersion); err != nil {
		return err
	}
	var inner saved
	if err := json.Unmarshal(outer.State, &inner); err != nil {
		return fmt.Errorf("ingest: reading state: %w", err)
	}
	// Encoding it again forgives tools that indent JSON or sort its keys.
	if body, err := json.Marshal(inner); err != nil || crc32.ChecksumIEEE(body) != outer.Checksum {
		return errors.New("ingest: state is damaged: its checksum does not match")
	}
	s.saved = inner
	return nil
}

// MarshalBinary implements [encoding.BinaryMarshaler]. It gives the JSON form.
func (s State) MarshalBinary() ([]byte, error) { return s.MarshalJSON() }

// UnmarshalBinary implements [encoding.BinaryUnmarshaler].
func (s *State) UnmarshalBinary(data []byte) error { return s.UnmarshalJSON(data) }

func checkVersion(what string, got, latest int) error {
	switch {
	case got < 1:
		return fmt.Errorf("ingest: not a loader's %s: it has no format version", what)
	case got > latest:
		return fmt.Errorf("ingest: %s has format version %d, from a newer millrace; this one reads up to %d", what, got, latest)
	}
	return nil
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
