package ingest

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/millrace/millrace/internal/stats"
)

// A meter follows what the consumer has received, for State and Stats.
type meter struct {
	workers                   int
	read, readWait, transform atomic.Int64 // nanoseconds

	mu      sync.Mutex
	start   saved
	moved   bool // a batch has been received since start
	last    mark
	current Stats
	waits   stats.Waits
}

// A receipt is a batch as the meter sees it.
type receipt struct {
	end                       mark
	records, dropped, lostNow int
	bytes                     int64
	waited                    time.Duration
}

func (m *meter) begin(epoch int, start saved) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.start, m.moved = start, false
	m.current = Stats{Epoch: epoch, CPUs: float64(min(m.workers, runtime.GOMAXPROCS(0)))}
	m.waits.Begin()
	m.read.Store(0)
	m.readWait.Store(0)
	m.transform.Store(0)
}

func (m *meter) scanned(parts int, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.current.ScannedParts, m.current.Scan = parts, took
}

func (m *meter) received(r receipt) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.moved, m.last = true, r.end
	m.waits.Add(r.waited)
	s := &m.current
	s.Batches++
	s.Records += int64(r.records)
	s.Bytes += r.bytes
	s.Dropped += int64(r.dropped)
	s.LostParts += r.lostNow
}

func (m *meter) moveTo(start saved) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.start, m.moved = start, false
}

func (m *meter) end() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waits.End()
}

func (m *meter) state() saved {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.start
	if m.moved {
		s.At = m.last.position()
		s.At.Batches = m.start.At.Batches + m.current.Batches
		s.At.Dropped = m.start.At.Dropped + m.current.Dropped
	}
	return s
}

func (m *meter) stats() Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.current
	s.Elapsed, s.FirstBatch, s.Wait = m.waits.Times()
	s.WaitP50, s.WaitP90, s.WaitP99, s.WaitMax = m.waits.Percentiles()
	s.Read, s.ReadWait, s.Transform = time.Duration(m.read.Load()), time.Duration(m.readWait.Load()), time.Duration(m.transform.Load())
	return s
}
