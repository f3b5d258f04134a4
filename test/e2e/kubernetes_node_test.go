//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const nodeName = "gpu-node"

// A node stands in for a kubelet and a container runtime. It runs a container as a plain process, with the variables
// that the kubelet would give it. In place of mounting a volume, it writes the volume's folder into those variables.
type node struct {
	cluster *cluster
	root    string            // It holds the host paths.
	filled  map[string]string // the folders of the other volumes, by name
}

func newNode(t *testing.T, c *cluster) *node {
	root, err := os.MkdirTemp("", "node") //nolint:usetesting // A test's own folder is too long for a socket.
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(root)) })
	return &node{cluster: c, root: root, filled: map[string]string{}}
}

// An environment holds variables by name.
type environment map[string]string

func (e environment) list() (variables []string) {
	for name, value := range e {
		variables = append(variables, name+"="+value)
	}
	return variables
}

var reference = regexp.MustCompile(`\$\(\w+\)`)

// expand replaces each $(NAME) that is defined, and leaves the others as they are.
func (e environment) expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(found string) string {
		value, defined := e[strings.Trim(found, "$()")]
		if !defined {
			return found
		}
		return value
	})
}

// environment returns a container's variables. They replace those of its image, to which they cannot refer.
func (n *node) environment(t *testing.T, p pod, c container, image environment) environment {
	fields := map[string]string{
		"metadata.name":      p.Metadata.Name,
		"metadata.namespace": p.Metadata.Namespace,
		"metadata.uid":       p.Metadata.UID,
		"spec.nodeName":      nodeName,
	}
	given := environment{}
	for _, from := range c.EnvFrom {
		maps.Copy(given, n.cluster.configMap(t, p.Metadata.Namespace, from.ConfigMapRef.Name))
	}
	for _, v := range c.Env {
		given[v.Name] = cmp.Or(given.expand(v.Value), fields[v.ValueFrom.FieldRef.FieldPath])
		if key := v.ValueFrom.ConfigMapKeyRef; key.Name != "" {
			given[v.Name] = n.cluster.configMap(t, p.Metadata.Namespace, key.Name)[key.Key]
		}
	}
	all := environment{"KUBERNETES_SERVICE_HOST": "kubernetes.default.svc"}
	maps.Copy(all, image)
	mounted := n.mount(t, p, c)
	for name, value := range given {
		all[name] = mounted.Replace(value)
	}
	return all
}

// mount returns what turns a path in a container into a path on this machine.
func (n *node) mount(t *testing.T, p pod, c container) *strings.Replacer {
	folders := maps.Clone(n.filled)
	for _, v := range p.Spec.Volumes {
		if v.HostPath.Path != "" {
			require.Equal(t, "DirectoryOrCreate", v.HostPath.Type, "the pod would wait for a folder that is missing")
			folders[v.Name] = filepath.Join(n.root, v.HostPath.Path)
			require.NoError(t, os.MkdirAll(folders[v.Name], 0o755))
		}
	}
	var pairs []string
	for _, m := range c.VolumeMounts {
		if folders[m.Name] != "" {
			pairs = append(pairs, m.MountPath, folders[m.Name])
		}
	}
	return strings.NewReplacer(pairs...)
}

// A program is testdata/pod.py at work in a container. Its first fields are what it has said of itself.
type program struct {
	FirstSpan     string
	Env           environment
	SiteCustomize string

	cmd      *exec.Cmd
	input    io.Closer
	messages bytes.Buffer
}

// startProgram runs the program behind a shell, as an image's entry point does.
func startProgram(t *testing.T, env environment) *program {
	p := &program{cmd: exec.Command("sh", "-c", `exec "$0" -B testdata/pod.py`, tool(t, "python"))}
	p.cmd.Env = env.list()
	p.cmd.Stderr = &p.messages
	output, err := p.cmd.StdoutPipe()
	require.NoError(t, err)
	p.input, err = p.cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, p.cmd.Start())
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	})
	line, err := bufio.NewReader(output).ReadBytes('\n')
	if err != nil {
		require.Fail(t, "the program did not describe itself", p.end(t))
	}
	require.NoError(t, json.Unmarshal(line, p))
	return p
}

// end checks that the program ends well, and returns its standard error.
func (p *program) end(t *testing.T) string {
	require.NoError(t, p.input.Close())
	err := p.cmd.Wait()
	require.NoError(t, err, p.messages.String())
	return p.messages.String()
}
