// Package offsite readies a launch to run on machines other than the driver's.
package offsite

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/millrace/millrace/cluster"
	"github.com/millrace/millrace/cluster/placement"
)

// Check reports a launch that no other machine could run.
func Check(l cluster.Launch) error {
	switch {
	case l.Temporary:
		return errors.New("the job directory must be on storage that the nodes share: set Options.Dir")
	case !filepath.IsAbs(l.Job.Dir):
		return fmt.Errorf("the job directory %q is not an absolute path", l.Job.Dir)
	case len(l.Command) == 0:
		return errors.New("the launch has no command")
	case len(l.Roles) == 0 || len(l.Roles) > 1 && !l.Together:
		return fmt.Errorf("the launch has %d roles: want one, or a group", len(l.Roles))
	}
	for _, role := range l.Roles {
		if role.Count < 1 {
			return fmt.Errorf("role %q has %d members", role.Name, role.Count)
		}
		if err := role.Resources.Validate(); err != nil {
			return err
		}
	}
	return nil
}

// Env returns the variables that are the same for all of a role's processes.
// Go's own limits come first, so that the launch can override them.
func Env(l cluster.Launch, role placement.Role) []string {
	var env []string
	need := role.Resources.Effective()
	if need.CPU > 0 {
		env = append(env, fmt.Sprint("GOMAXPROCS=", int64(math.Ceil(need.CPU))))
	}
	if need.Memory > 0 {
		env = append(env, fmt.Sprint("GOMEMLIMIT=", need.Memory/10*9))
	}
	return append(append(env, l.Env...), cluster.EnvRole+"="+role.Name)
}

// Programs copies programs into job directories, for "go run" deletes its
// binary on exit and no other machine ever had it. Each is copied once, and
// linked from then on. The zero value is ready, and safe for concurrent use.
type Programs struct {
	mu    sync.Mutex
	known map[string]*program
}

type program struct {
	info   fs.FileInfo
	digest string
	copy   string // the latest, which may have gone with its job
}

// Stage returns the launch's command, with its program moved into a folder of
// the job directory. The copy is named for its content, so that a job resumed
// with another binary does not disturb the processes of the first.
func (p *Programs) Stage(l cluster.Launch, folder string) ([]string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	path, err := p.stage(l.Command[0], filepath.Join(l.Job.Dir, folder))
	if err != nil {
		return nil, fmt.Errorf("copy %s to the job directory: %w", l.Command[0], err)
	}
	return append([]string{path}, l.Command[1:]...), nil
}

func (p *Programs) stage(name, folder string) (string, error) {
	source, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	f, err := os.Open(source)
	if err != nil {
		return "", err
	}
	defer f.Close()
	known, err := p.identify(f)
	if err != nil {
		return "", err
	}

	target := filepath.Join(folder, known.digest, filepath.Base(source))
	if _, err := os.Stat(target); err != nil {
		if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
			return "", err
		}
		if os.Link(known.copy, target) != nil {
			if err := copyProgram(target, f); err != nil {
				return "", err
			}
		}
	}
	known.copy = target
	return target, nil
}

func (p *Programs) identify(f *os.File) (*program, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if k := p.known[f.Name()]; k != nil && os.SameFile(k.info, info) && k.info.ModTime().Equal(info.ModTime()) && k.info.Size() == info.Size() {
		return k, nil
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(f, 0, info.Size())); err != nil {
		return nil, err
	}
	if p.known == nil {
		p.known = make(map[string]*program)
	}
	next := &program{info: info, digest: fmt.Sprintf("%x", hash.Sum(nil)[:8])}
	if k := p.known[f.Name()]; k != nil && k.digest == next.digest {
		next.copy = k.copy
	}
	p.known[f.Name()] = next
	return next, nil
}

func copyProgram(target string, source io.Reader) error {
	f, err := os.CreateTemp(filepath.Dir(target), ".copy")
	if err != nil {
		return err
	}
	_, err = io.Copy(f, source)
	if err = errors.Join(err, f.Chmod(0o700), f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return os.Rename(f.Name(), target)
}
