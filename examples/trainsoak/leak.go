package main

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// A leak loses something twenty times a second, however large the dataset.
type leak struct {
	kind string // none if empty
	dir  string
	last time.Time
	kept []any
}

var (
	leaks     = map[string]func(*leak) error{"heap": keepBuffer, "goroutine": strandGoroutine, "fd": keepFileOpen, "disk": spill}
	leakKinds = slices.Sorted(maps.Keys(leaks))
)

func (l *leak) drip() error {
	if l.kind == "" || time.Since(l.last) < time.Second/20 {
		return nil
	}
	l.last = time.Now()
	return leaks[l.kind](l)
}

func keepBuffer(l *leak) error {
	l.kept = append(l.kept, bytes.Repeat([]byte{1}, 256<<10))
	return nil
}

func strandGoroutine(*leak) error {
	go func() { select {} }()
	return nil
}

func keepFileOpen(l *leak) error {
	f, err := os.Open(l.dir)
	l.kept = append(l.kept, f) // or else the collector would close it
	return err
}

func spill(l *leak) error {
	f, err := os.OpenFile(filepath.Join(l.dir, "spill"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(make([]byte, 64<<10))
	return errors.Join(err, f.Close())
}
