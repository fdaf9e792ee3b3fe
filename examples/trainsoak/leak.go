package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// A leak loses something twenty times a second, however large the dataset.
type leak struct {
	kind string // none if empty
	dir  string
	last time.Time
	kept []any
}

var leakKinds = []string{"heap", "goroutine", "fd", "disk"}

func (l *leak) drip() error {
	if l.kind == "" || time.Since(l.last) < time.Second/20 {
		return nil
	}
	l.last = time.Now()
	switch l.kind {
	case "heap":
		l.keepBuffer()
	case "goroutine":
		go waitForEver()
	case "fd":
		return l.keepFileOpen()
	case "disk":
		return l.spill()
	}
	return nil
}

func (l *leak) keepBuffer() { l.kept = append(l.kept, bytes.Repeat([]byte{1}, 256<<10)) }

func waitForEver() { select {} }

func (l *leak) keepFileOpen() error {
	f, err := os.Open(l.dir)
	l.kept = append(l.kept, f) // or else the collector would close it
	return err
}

func (l *leak) spill() error {
	f, err := os.OpenFile(filepath.Join(l.dir, "spill"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = f.Write(make([]byte, 64<<10))
	return errors.Join(err, f.Close())
}
