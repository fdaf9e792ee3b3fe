package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"runtime"
)

// DefaultMaxRecord is the limit on a record's bytes where Options.MaxRecord sets none.
const DefaultMaxRecord = 1 << 30

const (
	defaultBatchSize = 32
	defaultWindow    = 128 << 20
	defaultReaders   = 32
)

// Options configure a [Loader]. The zero value reads everything in listing
// order, in batches of 32, and stops at the first bad record.
//
// The batches of an epoch depend on the data, the epoch and the first group of
// fields alone.
type Options struct {
	// BatchSize is the number of records in a full batch. Zero means 32.
	BatchSize int
	// Shuffle permutes the parts, then mixes their records across a window. A
	// dataset of one-record parts, such as a folder, is shuffled fully.
	Shuffle bool
	// Seed drives the shuffle and every [Key]. All ranks must use the same.
	Seed uint64
	// Window is how many bytes of records a shuffle mixes at a time, up to 2^20
	// records. A little over half of it is in memory at once. Zero means 128 MiB.
	Window int64
	// Rank, from 0, says which of Ranks shares this loader reads. Every rank
	// gets the same number of batches. Zero Ranks means one.
	Rank, Ranks int
	// DropLast ends an epoch after the last batch that every rank can fill.
	DropLast bool

	// Workers is the number of goroutines that call the batcher's Put. Zero
	// means GOMAXPROCS.
	Workers int
	// Readers is the most parts that are read ahead of need at once. Raise it
	// for a folder of small files behind a slow network. Zero means 32.
	Readers int
	// Prefetch is the most batches that are built ahead of the consumer. Zero
	// means enough to keep the workers busy, and at least two.
	Prefetch int
	// Budget bounds the bytes in read buffers, the window and unfinished or
	// waiting batches. A batch leaves it when the consumer receives it. It is
	// exceeded only by what the next batch cannot be built without. Zero means
	// the window, the prefetched batches, the open parts' pages, and 64 MiB.
	Budget int64
	// MaxRecord is the most bytes that a record, or a page of records, may claim.
	// Zero means [DefaultMaxRecord].
	MaxRecord int64

	// Drop says how many bad records an epoch may leave out.
	Drop Drop
	// Index holds record counts that the format lacks. It spares a scan when
	// there are several ranks.
	Index *Index
	// Resume continues from saved states. With the same Ranks and BatchSize as
	// before, this rank's own state is enough, and the very same batches follow.
	// Otherwise give the state of every former rank: the records that none of
	// them received are shared out anew.
	Resume []State

	// Progress is called on the consumer's goroutine, up to ten times a second
	// and at the end of an epoch.
	Progress func(Progress)
	// Logger is told of scans and dropped records.
	Logger *slog.Logger
}

// Progress is how far one rank has come in an epoch.
type Progress struct {
	Epoch int
	Done  int64 // batches received so far, also before a resume
	Total int64 // batches in the epoch, or [Unknown]
}

// String returns a line such as "epoch 7: 12 of 100 batches".
func (p Progress) String() string {
	if p.Total == Unknown {
		return fmt.Sprintf("epoch %d: %d batches", p.Epoch, p.Done)
	}
	return fmt.Sprintf("epoch %d: %d of %d batches", p.Epoch, p.Done, p.Total)
}

// withDefaults checks o and fills in its zero fields, apart from Prefetch and
// Budget, which depend on the data.
func (o Options) withDefaults() (Options, error) {
	const mostCount, mostBytes = 1 << 20, 1 << 48 // so that no product overflows
	for _, field := range []struct {
		name        string
		value, most int64
	}{
		{"BatchSize", int64(o.BatchSize), 1 << 30},
		{"Window", o.Window, mostBytes},
		{"Ranks", int64(o.Ranks), mostCount},
		{"Workers", int64(o.Workers), mostCount},
		{"Readers", int64(o.Readers), mostCount},
		{"Prefetch", int64(o.Prefetch), mostCount},
		{"Budget", o.Budget, math.MaxInt64},
		{"MaxRecord", o.MaxRecord, math.MaxInt64},
		{"Drop.Count", o.Drop.Count, math.MaxInt64},
	} {
		if field.value < 0 || field.value > field.most {
			return o, fmt.Errorf("ingest: Options.%s is %d, which is not between 0 and %d", field.name, field.value, field.most)
		}
	}
	o.BatchSize = cmp.Or(o.BatchSize, defaultBatchSize)
	o.Window = cmp.Or(o.Window, defaultWindow)
	o.Ranks = cmp.Or(o.Ranks, 1)
	o.Workers = cmp.Or(o.Workers, runtime.GOMAXPROCS(0))
	o.Readers = cmp.Or(o.Readers, defaultReaders)
	o.MaxRecord = min(cmp.Or(o.MaxRecord, DefaultMaxRecord), mostBytes)
	o.Budget = min(o.Budget, 2*mostBytes)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Rank < 0 || o.Rank >= o.Ranks {
		return o, fmt.Errorf("ingest: Options.Rank is %d, but %d ranks are numbered 0 to %d", o.Rank, o.Ranks, o.Ranks-1)
	}
	if ok := o.Drop.Share >= 0 && o.Drop.Share <= 1; !ok {
		return o, errors.New("ingest: Options.Drop.Share must be between 0 and 1")
	}
	return o, nil
}
