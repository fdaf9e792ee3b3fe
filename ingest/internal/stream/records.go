package stream

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	"github.com/millrace/millrace/ingest"
)

// Records is an open part, in a format's own framing. At the end of the part its methods return io.EOF.
type Records[T any] interface {
	// Next reads a record into an arena in which one has just begun. Reading goes on after an [*ingest.RecordError].
	Next(*Arena) (ingest.Record[T], error)
	// Skip passes over a record, good or bad.
	Skip() error
	Close() error
}

// An Opener opens one part.
type Opener[T any] func() (Records[T], error)

// Read does the work of [ingest.Source.Read].
func Read[T any](open Opener[T], from int64, pool *ingest.Pool) iter.Seq2[ingest.Record[T], error] {
	return func(yield func(ingest.Record[T], error) bool) {
		records, err := open()
		if err != nil {
			yield(ingest.Record[T]{}, err)
			return
		}
		defer records.Close()
		arena := Arena{Pool: pool}
		defer arena.Close()

		for _, err = skip(records, from); !Fatal(err); {
			var record ingest.Record[T]
			arena.Begin()
			if record, err = records.Next(&arena); !Fatal(err) && !yield(record, err) {
				return
			}
		}
		if err != io.EOF { //nolint:errorlint // a failure that wraps it, as a dropped connection does, is no end
			yield(ingest.Record[T]{}, err)
		}
	}
}

// Count does the work of [ingest.Counter.Count].
func Count[T any](open Opener[T]) (int64, error) {
	records, err := open()
	if err != nil {
		return 0, err
	}
	defer records.Close()
	n, err := skip(records, math.MaxInt64)
	if err != io.EOF { //nolint:errorlint // as in Read
		return 0, fmt.Errorf("record %d: %w", n, err)
	}
	return n, nil
}

func skip[T any](records Records[T], n int64) (int64, error) {
	for i := range n {
		if err := records.Skip(); err != nil {
			return i, err
		}
	}
	return n, nil
}

// Fatal reports whether err ends a part, and does not just stand for one record.
func Fatal(err error) bool { return err != nil && !isRecordError(err) }

func isRecordError(err error) bool {
	_, ok := errors.AsType[*ingest.RecordError](err)
	return ok
}
