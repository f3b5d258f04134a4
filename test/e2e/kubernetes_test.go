//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An object is the part of a Kubernetes object that the tests look at.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct{ Template pod }
}

type pod struct {
	Metadata struct {
		Name, Namespace, UID string
		Annotations          map[string]string
	}
	Spec struct {
		RuntimeClassName           string
		NodeSelector               map[string]string
		SecurityContext            struct{ SupplementalGroups []int }
		InitContainers, Containers []container
		Volumes                    []volume
	}
}

type volume struct {
	Name      string
	ConfigMap struct{ Name string }
	HostPath  struct{ Path, Type string }
}

type container struct {
	Name, Image   string
	Command, Args []string
	Env           []envVar
	EnvFrom       []struct{ ConfigMapRef struct{ Name string } }
	VolumeMounts  []mount

	SecurityContext struct {
		Privileged               bool
		AllowPrivilegeEscalation *bool
		Capabilities             struct{ Add []string }
	}
}

type envVar struct {
	Name, Value string
	ValueFrom   struct {
		FieldRef        struct{ FieldPath string }
		ConfigMapKeyRef struct{ Name, Key string }
	}
}

type mount struct {
	Name, MountPath string
	ReadOnly        bool
}

// decode reads YAML, and fails on a field that the types of Kubernetes' API lack.
func decode(t *testing.T, yaml string) (objects []object, err error) {
	var messages bytes.Buffer
	cmd := exec.Command(tool(t, "manifests"))
	cmd.Stdin = strings.NewReader(yaml)
	cmd.Stderr = &messages
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, &messages)
	}
	return objects, json.Unmarshal(output, &objects)
}

func find(t *testing.T, objects []object, kind, name string) object {
	i := slices.IndexFunc(objects, func(o object) bool { return o.Kind == kind && o.Metadata.Name == name })
	require.GreaterOrEqual(t, i, 0, "there is no %s called %s", kind, name)
	return objects[i]
}

// materialize returns the arguments and variables of a pod's first container, with
// its ConfigMaps written to a folder.
func materialize(t *testing.T, objects []object, kind, name string) (args, env []string) {
	pod := find(t, objects, kind, name).Spec.Template.Spec
	folder := t.TempDir()
	c := pod.Containers[0]
	args = slices.Clone(c.Args)
	for _, from := range c.EnvFrom {
		for key, value := range find(t, objects, "ConfigMap", from.ConfigMapRef.Name).Data {
			env = append(env, key+"="+value)
		}
	}
	for _, v := range c.Env {
		env = append(env, v.Name+"="+v.Value)
	}
	for _, volume := range pod.Volumes {
		for _, mount := range c.VolumeMounts {
			if mount.Name != volume.Name || volume.ConfigMap.Name == "" {
				continue
			}
			for file, content := range find(t, objects, "ConfigMap", volume.ConfigMap.Name).Data {
				require.NoError(t, os.WriteFile(filepath.Join(folder, file), []byte(content), 0o600))
			}
			for i := range args {
				args[i] = strings.ReplaceAll(args[i], mount.MountPath, folder)
			}
		}
	}
	return args, env
}

func TestTheManifests(t *testing.T) {
	for _, folder := range []string{"base", "counters", "amd"} {
		objects, err := decode(t, string(run(t, nil, tool(t, "kustomize"), "build", examples+"kubernetes/"+folder)))
		require.NoError(t, err)
		for name, kind := range map[string]string{"collector-node": "DaemonSet", "collector-tier": "Deployment"} {
			args, env := materialize(t, objects, kind, name)
			run(t, env, tool(t, "collector"), append([]string{"validate"}, args...)...)
			image := find(t, objects, kind, name).Spec.Template.Spec.Containers[0].Image
			assert.Equal(t, composeServices(t)["collector"].Image, image, name)
		}
		args, env := materialize(t, objects, "DaemonSet", "agent")
		run(t, env, command, append(args, "--help")...) // it knows the flags
	}
	_, err := decode(t, strings.Replace(read(t, examples+"kubernetes/workload.yaml"), "envFrom", "envfrom", 1))
	assert.Error(t, err, "a misspelt field passed")
}

// withComponents returns a copy of a folder, with components added to the base as the manual says.
func withComponents(t *testing.T, folder string, components ...string) string {
	copied := t.TempDir()
	require.NoError(t, os.CopyFS(copied, os.DirFS(examples+"kubernetes")))
	var paths []string
	for _, name := range components {
		paths = append(paths, "../components/"+name)
	}
	base := filepath.Join(copied, "base/kustomization.yaml")
	edited := strings.Replace(read(t, base), "components: []", "components: ["+strings.Join(paths, ", ")+"]", 1)
	require.NoError(t, os.WriteFile(base, []byte(edited), 0o600))
	return filepath.Join(copied, folder)
}

// agentOf returns the agent of a folder with these components.
func agentOf(t *testing.T, folder string, components ...string) (agent object, env []string) {
	built := run(t, nil, tool(t, "kustomize"), "build", withComponents(t, folder, components...))
	objects, err := decode(t, string(built))
	require.NoError(t, err)
	_, env = materialize(t, objects, "DaemonSet", "agent")
	return find(t, objects, "DaemonSet", "agent"), env
}

func TestTheAgentLeavesANodeWhoseDriverIsUpgraded(t *testing.T) {
	for label, components := range map[string][]string{
		"nvidia.com/gpu.deploy.client":        nil,
		"nvidia.com/gpu.deploy.dcgm-exporter": {"older-operator"},
	} {
		agent, _ := agentOf(t, "base", components...)
		selector := agent.Spec.Template.Spec.NodeSelector
		assert.Equal(t, map[string]string{label: "true"}, selector, components)
	}
}

func TestTheAgentAsksForItsDevicesByAnnotationUnderNRI(t *testing.T) {
	agent, _ := agentOf(t, "counters", "nri")
	pod := agent.Spec.Template
	assert.Empty(t, pod.Spec.RuntimeClassName)
	assert.Equal(t, "management.nvidia.com/gpu=all", pod.Metadata.Annotations["nvidia.cdi.k8s.io/container.agent"])
}

func TestTheAgentCanReadMIGInstancesWithoutCDI(t *testing.T) {
	agent, env := agentOf(t, "base", "older-operator", "mig")
	added := agent.Spec.Template.Spec.Containers[0].SecurityContext.Capabilities.Add
	assert.Contains(t, env, "NVIDIA_MIG_MONITOR_DEVICES=all")
	assert.Contains(t, added, "SYS_ADMIN")
}

func TestTheAgentOfAnAMDNodeMayOpenItsGPUs(t *testing.T) {
	agent, env := agentOf(t, "amd")
	pod := agent.Spec.Template.Spec
	security := pod.Containers[0].SecurityContext
	assert.True(t, security.Privileged, security)
	assert.Nil(t, security.AllowPrivilegeEscalation, security)
	assert.Contains(t, env, "OTELGPU_VENDOR=amd", security)
	assert.Contains(t, pod.InitContainers[0].Env, envVar{Name: "OTELGPU_VENDOR", Value: "amd"})
	assert.Contains(t, pod.InitContainers[0].Env, envVar{Name: "OTELGPU_MODE", Value: "sampled"})
	assert.Empty(t, pod.RuntimeClassName)
	assert.Equal(t, map[string]string{"feature.node.kubernetes.io/amd-gpu": "true"}, pod.NodeSelector)
}
