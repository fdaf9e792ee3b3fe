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
	workers         int
	read, transform atomic.Int64 // nanoseconds

	mu      sync.Mutex
	start   saved
	moved   bool // a batch has been received since start
	last    mark
	began   time.Time // zero between epochs
	current Stats
	waits   stats.Histogram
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
	m.start, m.moved, m.began = start, false, time.Now()
	m.current = Stats{Epoch: epoch, Workers: min(m.workers, runtime.GOMAXPROCS(0))}
	m.waits = stats.Histogram{}
	m.read.Store(0)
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
	s := &m.current
	if s.Batches == 0 {
		s.FirstBatch = time.Since(m.began)
		s.Wait = s.FirstBatch
	} else {
		s.Wait += r.waited
		m.waits.Add(r.waited)
	}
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
	m.current.Elapsed, m.began = time.Since(m.began), time.Time{}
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
	if !m.began.IsZero() {
		s.Elapsed = time.Since(m.began)
	}
	if s.Batches == 0 {
		s.Wait = s.Elapsed
	}
	s.Read, s.Transform = time.Duration(m.read.Load()), time.Duration(m.transform.Load())
	s.WaitP50, s.WaitP90 = m.waits.Percentile(50), m.waits.Percentile(90)
	s.WaitP99, s.WaitMax = m.waits.Percentile(99), m.waits.Percentile(100)
	return s
}
