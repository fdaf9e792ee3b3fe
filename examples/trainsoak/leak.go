package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
)

// A leak loses something in each epoch.
type leak struct {
	kind string // none if empty
	dir  string
	kept []any
}

var leakKinds = []string{"heap", "goroutine", "fd", "disk"}

func (l *leak) drip() error {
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

func (l *leak) keepBuffer() { l.kept = append(l.kept, bytes.Repeat([]byte{1}, 2<<20)) }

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
