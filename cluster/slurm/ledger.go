package slurm

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/internal/shareddir"
)

const (
	folder        = "slurm" // in the job directory
	ledgerVersion = 1
	planFile      = "plan.json"
	memberFile    = "member.sh"
	stepLog       = "srun.log"
	markStopped   = "stopped" // the whole launch

	noElement = -1 // a submission that is not an array
)

// A plan says how a launch's processes are divided among its submissions.
type plan struct {
	Version  int        `json:"version"`
	Roles    []planRole `json:"roles"`
	Together bool       `json:"together"`
	// ArraySize is 0 for a group, and where the cluster allows no arrays.
	ArraySize int `json:"array_size"`
}

type planRole struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
}

func newPlan(l cluster.Launch, maxArraySize int) plan {
	p := plan{Version: ledgerVersion, Together: l.Together}
	if !l.Together {
		p.ArraySize = maxArraySize
	}
	for _, role := range l.Roles {
		p.Roles = append(p.Roles, planRole{role.Name, role.Count})
	}
	return p
}

// parts returns the number of submissions.
func (p plan) parts() int {
	last, _ := p.locate(p.Roles[0].Count - 1)
	return last + 1
}

// locate returns the submission and the array element of a process.
func (p plan) locate(index int) (part, element int) {
	switch {
	case p.Together:
		return 0, noElement
	case p.ArraySize == 0:
		return index, noElement
	default:
		return index / p.ArraySize, index % p.ArraySize
	}
}

func (p plan) processes() (n int) {
	for _, role := range p.Roles {
		n += role.Count
	}
	return n
}

func (p plan) has(process cluster.Process) bool {
	return slices.ContainsFunc(p.Roles, func(r planRole) bool {
		return r.Name == process.Role && process.Index >= 0 && process.Index < r.Count
	})
}

// A ledger is one launch's folder, slurm/launch-N in the job directory. Scripts write to it too, so what it holds is
// what a shell can make. A run counts an allocation's restarts.
//
//	plan.json
//	batch.PART.sh, member.sh, exclude.COMPONENT
//	id.PART                        a link to the submission's job id
//	stopped, stopped.INDEX         the launch, or one worker, was asked to end
//	ROLE.INDEX.log, srun.log
//	started.RUN.ROLE.INDEX.NODE    a member's notes, as empty files
//	done.RUN.ROLE.INDEX.0
//	failed.RUN                     a link to ROLE.INDEX.STATUS of the first member to fail
type ledger struct {
	job    cluster.JobRef
	launch int
}

func ledgers(job cluster.JobRef) ([]ledger, error) {
	names, err := shareddir.Disk(job.Dir).List(folder)
	var books []ledger
	for _, name := range names {
		book := ledger{job: job}
		if _, err := fmt.Sscanf(name, "launch-%d", &book.launch); err == nil {
			books = append(books, book)
		}
	}
	return books, err
}

func (l ledger) dir() *shareddir.Dir {
	return shareddir.Disk(l.job.Dir).Sub(fmt.Sprintf("%s/launch-%d", folder, l.launch))
}

func (l ledger) path(name string) string { return l.dir().Path(name) }

// name returns a submission's job name.
func (l ledger) name(part int) string { return fmt.Sprintf("%s.%d.%d", l.job.ID, l.launch, part) }

// open stores the launch's plan or, if it has one already, returns that.
func (l ledger) open(p plan) (stored plan, repeated bool, err error) {
	data, err := json.Marshal(p)
	if err != nil {
		return p, false, err
	}
	if err = l.dir().Commit(planFile, data); !errors.Is(err, fs.ErrExist) {
		return p, false, err
	}
	p, _, err = l.plan()
	return p, true, err
}

func (l ledger) plan() (p plan, ok bool, err error) {
	data, err := l.dir().Read(planFile)
	if errors.Is(err, fs.ErrNotExist) {
		return p, false, nil
	} else if err != nil {
		return p, false, err
	}
	err = json.Unmarshal(data, &p)
	switch {
	case p.Version > ledgerVersion:
		err = fmt.Errorf("it has format version %d, and this program reads up to version %d", p.Version, ledgerVersion)
	case err == nil && (p.Version < 1 || len(p.Roles) == 0 || p.ArraySize < 0):
		err = errors.New("it is damaged")
	}
	if err != nil {
		return p, false, fmt.Errorf("%s: %w", l.path(planFile), err)
	}
	return p, true, nil
}

func idFile(part int) string { return "id." + strconv.Itoa(part) }

// id returns a submission's job id, or "" if none is recorded.
func (l ledger) id(part int) (string, error) {
	id, err := l.dir().Owner(idFile(part))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return id, err
}

// record sets a submission's job id unless it has one, and returns the one that
// it has. The batch script does the same, and exits if the id is not its own.
func (l ledger) record(part int, id string) (string, error) {
	return l.dir().Claim(idFile(part), id)
}

func stoppedMark(index int) string { return markStopped + "." + strconv.Itoa(index) }

func (l ledger) mark(name string) error {
	_, err := l.dir().Claim(name, "driver")
	return err
}

func (l ledger) has(name string) bool {
	ok, _ := l.dir().Exists(name)
	return ok
}

// lastWords returns the end of a log on one line.
func (l ledger) lastWords(name string) (string, error) {
	const limit = 512
	f, size, err := l.dir().Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	tail, err := io.ReadAll(io.NewSectionReader(f, max(0, size-limit), limit))
	return strings.Join(strings.Fields(strings.ToValidUTF8(string(tail), "")), " "), err
}

func logFile(role string, index int) string { return fmt.Sprintf("%s.%d.log", role, index) }
