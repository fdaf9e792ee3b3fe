package cli_test

import (
	"context"
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/millrace/millrace/examples/internal/cli"
)

func TestOutcomesGiveTheirStatusAndOutput(t *testing.T) {
	for _, tc := range []struct {
		args           string
		status         int
		stdout, stderr string
	}{
		{"", cli.Passed, "counted 3\n", ""},
		{"-json", cli.Passed, `{"count":3}` + "\n", ""},
		{"-end late -json", cli.Failed, `{"count":3}` + "\n", "count: too few\n"},
		{"-end early -json", cli.Failed, `{"error":"too few"}` + "\n", "count: too few\n"},
		{"-end input", cli.BadUsage, "", "count: file does not exist\n"},
		{"-end interrupt", cli.Interrupted, "", "count: interrupted\n"},
		{"-nope", cli.BadUsage, "", "count: flag provided but not defined: -nope\nUsage: count [-json]\nRun count -h for the flags.\n"},
		{"extra", cli.BadUsage, "", "count: unexpected argument \"extra\"\nUsage: count [-json]\nRun count -h for the flags.\n"},
		{"extra -json", cli.BadUsage, `{"error":"unexpected argument \"extra\""}` + "\n", "count: unexpected argument \"extra\"\nUsage: count [-json]\nRun count -h for the flags.\n"},
		{"-h", cli.Passed, "Usage: count [-json]\n\nCounts.\n\n  -end string\n    \thow to end\n  -json\n    \tprint the result as one JSON object\n", ""},
	} {
		t.Run(tc.args, func(t *testing.T) {
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			program := cli.Program{Name: "count", Usage: "[-json]", About: "Counts.", Run: func(ctx context.Context, env *cli.Env) error {
				end := env.Flags.String("end", "", "how to end")
				env.JSONFlag()
				if err := env.Parse(); err != nil {
					return err
				}
				env.Progress("not a terminal, so never shown")
				switch *end {
				case "early":
					return errors.New("too few")
				case "input":
					return cli.BadInput(fs.ErrNotExist)
				case "interrupt":
					interrupt()
					return ctx.Err()
				}
				err := env.Result(map[string]int{"count": 3}, "counted %d\n", 3)
				if *end == "late" {
					return errors.New("too few")
				}
				return err
			}}
			var stdout, stderr strings.Builder
			status := program.Exec(ctx, strings.Fields(tc.args), &stdout, &stderr)
			if status != tc.status || stdout.String() != tc.stdout || stderr.String() != tc.stderr {
				t.Errorf("got %d, %q, %q; want %d, %q, %q", status, &stdout, &stderr, tc.status, tc.stdout, tc.stderr)
			}
		})
	}
}
