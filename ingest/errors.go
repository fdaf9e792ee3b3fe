package ingest

import (
	"encoding/json"
	"errors"
	"fmt"
)

var (
	// ErrTooLarge is the cause when a record or a page claims more bytes than
	// Options.MaxRecord. Nothing has been allocated for it.
	ErrTooLarge = errors.New("over the size limit")
	// ErrChanged means that a saved state, an index or a listing is not of the
	// data as it is now.
	ErrChanged = errors.New("the dataset has changed")
)

// A RecordError is the loss of one record, which could not be read or could not
// be put into a batch. A [Source] sets only Err; the loader adds the place.
type RecordError struct {
	Part  string // the part's name
	Index int64  // the record's position in the part, from 0
	Err   error
}

func (e *RecordError) Error() string {
	if e.Part == "" {
		return fmt.Sprintf("ingest: bad record: %v", e.Err)
	}
	return fmt.Sprintf("ingest: %s: record %d: %v", e.Part, e.Index, e.Err)
}

func (e *RecordError) Unwrap() error { return e.Err }

// A PartError is the loss of a part from one record to its end. The loader
// makes one of every error from a [Source] that is not a [*RecordError].
type PartError struct {
	Part  string // the part's name
	Index int64  // the position of the first record lost, from 0
	Err   error
}

func (e *PartError) Error() string {
	return fmt.Sprintf("ingest: %s: record %d and all after it are lost: %v", e.Part, e.Index, e.Err)
}

func (e *PartError) Unwrap() error { return e.Err }

// unmarshalVersioned reads JSON that has a "version" into v. It checks that first,
// since a newer format may not fit v.
func unmarshalVersioned(what string, data []byte, latest int, v any) error {
	var head struct{ Version int }
	err := json.Unmarshal(data, &head)
	switch {
	case err != nil:
	case head.Version < 1:
		return fmt.Errorf("ingest: not a loader's %s: it has no format version", what)
	case head.Version > latest:
		return fmt.Errorf("ingest: %s has format version %d, from a newer millrace; this one reads up to %d", what, head.Version, latest)
	default:
		err = json.Unmarshal(data, v)
	}
	if err != nil {
		return fmt.Errorf("ingest: reading %s: %w", what, err)
	}
	return nil
}
