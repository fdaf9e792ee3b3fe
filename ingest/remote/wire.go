package remote

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/millrace/millrace/ingest"
	"github.com/millrace/millrace/internal/codec"
	"github.com/millrace/millrace/internal/frame"
)

// A connection carries one request and its replies, each in a frame. A batch's
// frame holds a reply and the batch's head, and its bodies follow bare, since
// TLS already guards them.
const (
	kindBeat    byte = iota // either way, empty: this end is alive
	kindRequest             // a request
	kindBatch               // a reply and a batch
	kindEnd                 // a reply: the request has been met
	kindFailure             // a failure
)

// maxRequest has room for the states of some twenty thousand former ranks.
const maxRequest = 64 << 20

func wireFormat(limit int64) frame.Format {
	return frame.Format{Magic: [4]byte{'m', 'r', 'r', 'b'}, Version: 1, Limit: limit}
}

type request struct {
	Consumer string // random, to tell a reconnection from a rival
	Serial   int64  // counts its requests, so that a late one cannot evict its successor
	Schema   string
	Rank     int
	Greeting bool // asks only for the rank and its state
	Count    bool // asks only for the number of batches, and disturbs no epoch
	Epoch    int
	Resume   []ingest.State
}

type reply struct {
	Len     int
	State   []byte // decoded only if it is asked for
	Work    work
	Batches int64 // if they were to be counted
}

// work is the server's share of an epoch's Stats, since the request.
type work struct {
	Bytes, Dropped                        int64
	LostParts, ScannedParts               int
	Wait, Scan, Read, ReadWait, Transform time.Duration
	CPUs                                  float64
}

// workOf gives the work of one of so many loaders that share a server's CPUs.
func workOf(s ingest.Stats, loaders int) work {
	cpus := min(s.CPUs, float64(runtime.GOMAXPROCS(0))/float64(loaders))
	return work{s.Bytes, s.Dropped, s.LostParts, s.ScannedParts, s.Wait, s.Scan, s.Read, s.ReadWait, s.Transform, cpus}
}

// plus returns the work of two connections together.
func (w work) plus(next work) work {
	return work{
		w.Bytes + next.Bytes, w.Dropped + next.Dropped, w.LostParts + next.LostParts, w.ScannedParts + next.ScannedParts,
		w.Wait + next.Wait, w.Scan + next.Scan, w.Read + next.Read, w.ReadWait + next.ReadWait, w.Transform + next.Transform,
		next.CPUs,
	}
}

// A failure is an error as it travels.
type failure struct {
	Text      string
	Sentinels []bool // whether it is each of sentinels

	Record, Rest bool // whether it is a RecordError, or a PartError
	Part         string
	Index        int64
	Cause        string
}

var sentinels = []error{ingest.ErrChanged, ingest.ErrTooLarge}

func failureOf(err error) failure {
	f := failure{Text: err.Error()}
	for _, sentinel := range sentinels {
		f.Sentinels = append(f.Sentinels, errors.Is(err, sentinel))
	}
	if e, ok := errors.AsType[*ingest.RecordError](err); ok {
		f.Record, f.Part, f.Index, f.Cause = true, e.Part, e.Index, fmt.Sprint(e.Err)
	} else if e, ok := errors.AsType[*ingest.PartError](err); ok {
		f.Rest, f.Part, f.Index, f.Cause = true, e.Part, e.Index, fmt.Sprint(e.Err)
	}
	return f
}

// serverError is a failure once it has arrived.
type serverError struct{ failure }

func (e serverError) Error() string { return e.Text }

func (e serverError) Unwrap() []error {
	var causes []error
	for i, sentinel := range sentinels {
		if i < len(e.Sentinels) && e.Sentinels[i] {
			causes = append(causes, sentinel)
		}
	}
	switch {
	case e.Record:
		causes = append(causes, &ingest.RecordError{Part: e.Part, Index: e.Index, Err: errors.New(e.Cause)})
	case e.Rest:
		causes = append(causes, &ingest.PartError{Part: e.Part, Index: e.Index, Err: errors.New(e.Cause)})
	}
	return causes
}

type codecs struct {
	request *codec.Codec[request]
	reply   *codec.Codec[reply]
	failure *codec.Codec[failure]
}

var messageCodecs = sync.OnceValues(func() (c codecs, _ error) {
	var errs [3]error
	c.request, errs[0] = codec.For[request]()
	c.reply, errs[1] = codec.For[reply]()
	c.failure, errs[2] = codec.For[failure]()
	return c, errors.Join(errs[:]...)
})

func unexpected(kind byte) error {
	return fmt.Errorf("%w: a message of kind %d is out of place", codec.ErrMalformed, kind)
}
