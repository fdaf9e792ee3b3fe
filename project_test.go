package millrace_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/millrace/millrace/"

// imports returns, for each package that matches pattern, what a field of go list names.
func imports(t *testing.T, field, pattern string) map[string][]string {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, pattern)
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list %s: %q, error %v", pattern, out, err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		names := strings.Fields(line)
		packages[strings.TrimPrefix(names[0], module)] = names[1:]
	}
	return packages
}

func topFolder(path string) string {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, module), "/")
	return top
}

func TestTheFivePackagesDoNotImportEachOther(t *testing.T) {
	for name, deps := range imports(t, "Deps", "./...") {
		for _, dep := range deps {
			if own := topFolder(name); strings.HasPrefix(dep, module) && own != "examples" && topFolder(dep) != own && topFolder(dep) != "internal" {
				t.Errorf("%s depends on %s", name, dep)
			}
		}
	}
}

func TestHeavyDependenciesStayInTheirOwnPackages(t *testing.T) {
	allowed := map[string][]string{
		"k8s.io/":                {"cluster/kube"},
		"gocloud.dev/":           {"ingest/blobfs"},
		"github.com/aws/":        nil,
		"github.com/parquet-go/": {"ingest/parquet", "examples/"},
	}
	for name, deps := range imports(t, "Deps", "./...") {
		for heavy, users := range allowed {
			uses := slices.ContainsFunc(deps, func(dep string) bool { return strings.HasPrefix(dep, heavy) })
			if uses && !slices.ContainsFunc(users, func(user string) bool { return strings.HasPrefix(name, user) }) {
				t.Errorf("%s depends on %s", name, heavy)
			}
		}
	}
}

func TestExamplesUseOnlyThePublicAPI(t *testing.T) {
	for name, direct := range imports(t, "Imports", "./examples/...") {
		for _, path := range direct {
			if strings.HasPrefix(path, module) && topFolder(path) != "examples" && strings.Contains(path, "/internal/") {
				t.Errorf("%s imports %s", name, path)
			}
		}
	}
}

// filesEndingIn returns the text of the project's files with this suffix.
func filesEndingIn(t *testing.T, suffix string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, suffix) {
			return err
		}
		text, err := os.ReadFile(path)
		files[path] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("%d files end in %s, error %v", len(files), suffix, err)
	}
	return files
}

func TestEverySnippetInTheDocsIsCompiledCode(t *testing.T) {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var code strings.Builder
	for _, text := range filesEndingIn(t, ".go") {
		code.WriteString(words(text))
	}
	snippet := regexp.MustCompile("(?s)```go\n(.*?)```")
	for page, text := range filesEndingIn(t, ".md") {
		for _, match := range snippet.FindAllStringSubmatch(text, -1) {
			if !strings.Contains(code.String(), words(match[1])) {
				t.Errorf("%s: no Go file holds this snippet:\n%s", page, match[1])
			}
		}
	}
}

func TestLinksInTheDocsLeadToFiles(t *testing.T) {
	link := regexp.MustCompile(`\]\(([\w./-]+\.\w+|[\w.-]+/[\w./-]*)(#[\w-]+)?\)`)
	for page, text := range filesEndingIn(t, ".md") {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), match[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
