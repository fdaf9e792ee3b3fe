package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/soak"
)

// judgeFiles makes a subject of each file that it can read.
func judgeFiles(ctx context.Context, files []string) (soak.Report, error) {
	var report soak.Report
	var unread error
	for _, file := range files {
		if ctx.Err() != nil {
			return report, ctx.Err()
		}
		series, err := readSeries(file)
		if err != nil {
			unread = errors.Join(unread, err)
			continue
		}
		series.Finding = soak.Judge(series)
		subject := soak.Subject{Name: file, Series: []soak.Series{series}}
		if n := len(series.Points); n > 0 {
			subject.Elapsed = series.Points[n-1].Time
		}
		report.Subjects = append(report.Subjects, subject)
	}
	return report, cli.BadInput(unread)
}

func readSeries(file string) (soak.Series, error) {
	f, err := os.Open(file)
	if err != nil {
		return soak.Series{}, err
	}
	defer f.Close()
	series, err := soak.ReadCSV(f)
	if err != nil {
		return soak.Series{}, fmt.Errorf("%s: %w", file, err)
	}
	return series, nil
}

func verdictLines(report soak.Report) string {
	var lines strings.Builder
	for _, subject := range report.Subjects {
		fmt.Fprintf(&lines, "%s\t%s\n", subject.Name, subject.Verdict())
	}
	return lines.String()
}
