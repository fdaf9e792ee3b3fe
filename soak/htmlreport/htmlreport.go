// Package htmlreport draws a soak report as one page that needs no other file,
// no network and no script.
//
//	err := htmlreport.Save(dir, report, htmlreport.Options{Title: "Nightly ingest"})
//
// Failures come first, with their causes. Then a table gives the verdict of every
// series of every subject, and each cell leads to its chart.
package htmlreport

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/millrace/millrace/soak"
)

//go:embed page.html
var pageTemplate string

// Options configure a page.
type Options struct {
	// Title heads the page. The default is "Soak report".
	Title string
	// Regressions, from [soak.Compare], are listed with the failures.
	Regressions []soak.Regression
}

// Write writes the page.
func Write(w io.Writer, report soak.Report, opts Options) error {
	t, err := template.New("page").Parse(pageTemplate)
	if err == nil {
		err = t.Execute(w, newPage(report, opts))
	}
	if err != nil {
		return fmt.Errorf("htmlreport: %w", err)
	}
	return nil
}

// Save writes the report in all its forms into dir, which it makes if need be:
// report.json, report.html, report.xml (JUnit) and report.csv. Each file is replaced whole.
func Save(dir string, report soak.Report, opts Options) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("htmlreport: %w", err)
	}
	for _, form := range []struct {
		name  string
		write func(io.Writer) error
	}{
		{"report.json", func(w io.Writer) error { return json.NewEncoder(w).Encode(report) }},
		{"report.html", func(w io.Writer) error { return Write(w, report, opts) }},
		{"report.xml", report.WriteJUnit},
		{"report.csv", report.WriteCSV},
	} {
		var data bytes.Buffer
		err := form.write(&data)
		if err == nil {
			err = renameio.WriteFile(filepath.Join(dir, form.name), data.Bytes(), 0o666, renameio.WithTempDir(dir))
		}
		if err != nil {
			return fmt.Errorf("htmlreport: writing %s: %w", form.name, err)
		}
	}
	return nil
}
