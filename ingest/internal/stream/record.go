package stream

import (
	"errors"
	"fmt"

	"github.com/millrace/millrace/ingest"
)

// Append reads the next n bytes of r onto the end of the record in hand, as [Arena.Grow] does. Nothing is allocated
// for bytes that the file cannot hold. If they put the record over the pool's limit they are skipped, and the error is
// an [*ingest.RecordError].
func (a *Arena) Append(r *Reader, n, spare int64) error {
	if err := a.Pool.Check(max(n, int64(a.end-a.start)+n)); err != nil {
		if skipErr := r.Skip(n); skipErr != nil {
			return fmt.Errorf("%w, and %w", err, skipErr)
		}
		return &ingest.RecordError{Err: err}
	}
	if !r.Holds(n) {
		return ErrCut
	}
	p, err := a.Grow(n, spare)
	if err != nil {
		return err
	}
	return r.ReadFull(p)
}

// Fatal reports whether err loses the rest of a part, and not just one record.
func Fatal(err error) bool {
	if err == nil {
		return false
	}
	_, bad := errors.AsType[*ingest.RecordError](err)
	return !bad
}
