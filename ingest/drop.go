package ingest

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/millrace/millrace/internal/panics"
)

// Drop lets each rank leave bad records out of an epoch, up to the larger of a
// count and a share. A dropped record leaves its batch short. The zero value
// drops nothing.
//
// When the rest of a part is lost, each of its records counts, or just one if
// the loader does not know how many there were.
type Drop struct {
	Count int64
	// Share is a fraction of the rank's records. If their number is unknown it
	// is enforced at the end of the epoch, and earlier once 100 more records
	// have been dropped than it allows of those met so far.
	Share float64
	// Report is given each [*RecordError] and [*PartError] that is dropped, on
	// the consumer's goroutine, before the batch that it leaves short.
	Report func(error)
}

const shareGrace = 100

// drops applies a Drop to one epoch.
type drops struct {
	Drop
	logger   *slog.Logger
	records  int64 // in the epoch, or Unknown
	met      int64
	dropped  int64
	last     error
	reported map[*PartError]bool
}

func newDrops(o Options, p *plan) *drops {
	return &drops{
		Drop:     o.Drop,
		logger:   o.Logger,
		records:  total(p.spans),
		met:      p.start.At.Batches * int64(o.BatchSize),
		dropped:  p.start.At.Dropped,
		reported: map[*PartError]bool{},
	}
}

// judge decides on the failures in a batch of so many slots. It returns the
// number of parts newly found lost, or the error that ends the epoch.
func (s *drops) judge(failed []failure, slots int64) (lost int, err error) {
	s.met += slots
	if len(failed) == 0 {
		return 0, nil
	}
	allowed := s.allowed(s.records)
	if s.records == Unknown && s.Share > 0 {
		allowed = max(s.Count, int64(s.Share*float64(s.met))+shareGrace)
	}
	if room := max(allowed-s.dropped, 0); int64(len(failed)) > room {
		return 0, s.refuse(failed[room].err, allowed)
	}
	s.dropped += int64(len(failed))
	for _, f := range failed {
		s.last = f.err
		if rest, ok := f.err.(*PartError); ok { //nolint:errorlint // the loader made it
			if s.reported[rest] {
				continue
			}
			s.reported[rest] = true
			lost++
		}
		s.logger.Warn("dropped", "error", f.err)
		if s.Report != nil {
			if err := panics.Call(func() error { s.Report(f.err); return nil }); err != nil {
				return lost, named(err)
			}
		}
	}
	return lost, nil
}

// finish enforces a share of a number of records that was unknown until now.
func (s *drops) finish() error {
	allowed := s.allowed(s.met)
	if s.records != Unknown || s.dropped <= allowed {
		return nil
	}
	if s.last == nil {
		s.last = errors.New("ingest: bad records were dropped before resuming")
	}
	return s.refuse(s.last, allowed)
}

func (s *drops) allowed(records int64) int64 {
	// The small excess keeps 0.29 of 100 from rounding down to 28.
	return max(s.Count, int64(s.Share*float64(records)+1e-6))
}

func (s *drops) refuse(err error, allowed int64) error {
	if s.Count == 0 && s.Share == 0 {
		return err
	}
	return fmt.Errorf("%w (Options.Drop allows %d bad records, and there are more)", err, allowed)
}
