// Watch soaks any program, in any language, and says whether it leaks.
//
//	go run ./examples/watch -for 10m -dir /var/log/app -out report -- python3 server.py
//	go run ./examples/watch -pid 4242
//	go run ./examples/watch -judge memory.csv
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/millrace/millrace/examples/internal/cli"
	"github.com/millrace/millrace/soak"
	"github.com/millrace/millrace/soak/htmlreport"
)

func main() { cli.Main(program) }

var program = cli.Program{
	Name:  "watch",
	Usage: "[-for D] [-every D] [-dir PATH] [-out DIR] [-baseline FILE.json] [-json] (-pid N | -journal DIR | -judge FILE.csv... | -- COMMAND...)",
	About: "Samples a process and its children, and says whether memory, descriptors, threads, processes or files keep growing.\n" +
		"Without -for it watches until the process ends, or until Ctrl-C.",
	Run: run,
}

func run(ctx context.Context, env *cli.Env) error {
	var opts soak.Options
	env.Flags.DurationVar(&opts.Duration, "for", 0, "watch for `D`, such as 90s or 12h")
	env.Flags.DurationVar(&opts.Every, "every", 0, "sample every `D` (default: about 400 samples, and at least one a second)")
	env.Flags.Func("dir", "also watch the size of this folder or file at `PATH`; may be repeated", func(dir string) error {
		opts.Dirs = append(opts.Dirs, dir)
		return nil
	})
	out := env.Flags.String("out", "", "write the journal and report.{html,json,xml,csv} into `DIR`")
	baselineFile := env.Flags.String("baseline", "", "fail if anything is worse than in the report `FILE.json`")
	pid := env.Flags.Int("pid", 0, "watch the running process `N`")
	journal := env.Flags.String("journal", "", "report on the journal in `DIR`, as after a watch was killed")
	judge := env.Flags.Bool("judge", false, "judge the series in the CSV files: a time column, then a value column")
	env.JSONFlag()
	args, err := env.ParseArgs()
	if err == nil && *judge {
		args, err = env.Files()
	}
	if err != nil {
		return err
	}
	baseline, err := readBaseline(*baselineFile)
	if err != nil {
		return cli.BadInput(err)
	}
	opts.JournalDir = *out
	opts.Progress = func(p soak.Progress) {
		env.Progress("%s, %d samples, rss %s", p.Elapsed.Round(time.Second), p.Samples, soak.Bytes.Format(p.Latest["rss"]))
	}

	var report soak.Report
	switch {
	case *pid > 0 && *journal == "" && !*judge && len(args) == 0:
		report, err = soak.Watch(ctx, *pid, opts)
	case *pid == 0 && *journal != "" && !*judge && len(args) == 0:
		report, err = soak.ReadJournal(*journal)
	case *pid != 0 || *journal != "" || len(args) == 0:
		return cli.Usagef("give one of -pid, -journal, -judge with files, or a command")
	case *judge:
		report, err = judgeFiles(ctx, args)
	default:
		report, err = soak.WatchCommand(ctx, command(env.Hurry, args), opts)
	}
	if len(report.Subjects) == 0 {
		return cli.BadInput(err)
	}

	text := report.String()
	if *judge {
		text = verdictLines(report)
	}
	regressions := soak.Compare(baseline, report, soak.CompareOptions{})
	for _, r := range regressions {
		env.Notef("worse than the baseline: %s", r)
	}
	if printErr := env.Result(report, "%s", text); err == nil {
		err = errors.Join(report.Err(), printErr)
	}
	if len(regressions) > 0 {
		err = errors.Join(err, fmt.Errorf("worse than %s", *baselineFile))
	}
	if *out != "" {
		err = errors.Join(err, cli.BadInput(htmlreport.Save(*out, report, htmlreport.Options{Regressions: regressions})))
	}
	return err
}

// command returns a command whose process group is killed if hurry ends.
func command(hurry context.Context, args []string) *exec.Cmd {
	cmd := exec.CommandContext(hurry, args[0], args[1:]...)
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr // standard output is the verdict's
	// The command is in the background, where reading a terminal would stop it.
	if !term.IsTerminal(syscall.Stdin) {
		cmd.Stdin = os.Stdin
	}
	return cmd
}

// readBaseline returns an empty report, which nothing is worse than, if there is no file.
func readBaseline(file string) (report soak.Report, err error) {
	if file == "" {
		return report, nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return report, err
	}
	if err := json.Unmarshal(data, &report); err != nil {
		return report, fmt.Errorf("%s: %w", file, err)
	}
	return report, nil
}
