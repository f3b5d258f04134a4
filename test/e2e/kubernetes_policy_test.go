//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	injectLabel      = `otelgpu/inject: "true"`
	statusAnnotation = "otelgpu/status"
	auditor          = "/otelgpu/files/libotelgpu-env.so"

	// withGPU is the fields of a container that has a GPU.
	withGPU = "image: app, resources: {limits: {nvidia.com/gpu: 1}}"
	// oneContainer is the fields of a pod's spec.
	oneContainer = "containers: [{name: app, " + withGPU + "}]"
	// hardened is the security context that the Pod Security level restricted asks of a container.
	hardened = "securityContext: {runAsNonRoot: true, runAsUser: 1000, readOnlyRootFilesystem: true, " +
		"allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}"
)

// TestKubernetes applies the manifests to a real API server. Its parts share that server, which takes seconds to start.
func TestKubernetes(t *testing.T) {
	c := startCluster(t)
	c.do(t, "", "create", "--filename=testdata/cluster.yaml")
	c.serveWebhook(t, "operator", likeTheOperator)
	c.serveWebhook(t, "platform", addingAWorker)
	c.do(t, "", "apply", "--warnings-as-errors", "--kustomize", manifests+"base")
	c.do(t, "", "apply", "--warnings-as-errors", "--filename", manifests+"policy.yaml")
	c.awaitPolicy(t)

	t.Run("AsShipped", func(t *testing.T) {
		part := func(name string, check func(*testing.T)) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				check(t)
			})
		}
		part("PodsAreTraced", c.checkTracedPods)
		part("TheOtherManifestsApply", c.checkOtherManifests)
		part("ThePolicyChoosesContainers", c.checkChoiceOfContainers)
		part("ThePolicyLeavesAPodThatItWouldBlock", c.checkSkippedPods)
		part("ThePolicyOnlyAdds", c.checkThatItOnlyAdds)
		part("ASecondPassAddsNothingTwice", c.checkSecondPass)
		part("ThePatchEqualsThePolicy", c.checkPatch)
		part("APodRunsOnANodeWithNoAgent", c.checkPodWithNoAgent)
	})
	t.Run("AStricterDefaultLevelIsRespected", c.checkStricterDefault)
	t.Run("APolicyThatFailsBlocksNoPod", c.checkFailingPolicy)
}

// podManifest takes the fields of a pod's metadata and of its spec.
func podManifest(metadata, spec string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: pod, %s}\nspec: {%s}", metadata, spec)
}

func labelled(metadata, spec string) string {
	return podManifest("labels: {"+injectLabel+"}, "+metadata, spec)
}

// awaitPolicy waits until the policy and the webhooks are in force, and the server knows the runtime classes and
// each namespace's service account.
func (c *cluster) awaitPolicy(t *testing.T) {
	const spec = "containers: [{name: app, env: [{name: PYTHONPATH, value: /app}], " + withGPU + ", " + hardened + "}]"
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		p := c.admit(t, podManifest(`labels: {operator: "true", platform: "true", `+injectLabel+"}", spec))
		require.Len(t, p.Spec.InitContainers, 1)
		require.Len(t, p.Spec.Containers, 2)
		c.admit(t, podManifest("", spec+", runtimeClassName: gvisor"))
		for _, namespace := range []string{"baseline", "restricted", "serving", "training"} {
			p := c.admit(t, labelled("namespace: "+namespace, spec))
			require.Contains(t, p.Metadata.Annotations, statusAnnotation)
		}
	}, pollLimit, pollEvery)
}

func (c *cluster) checkOtherManifests(t *testing.T) {
	for _, folder := range []string{
		manifests + "counters",
		manifests + "amd",
		withComponents(t, "base", "older-operator", "nri", "mig"),
	} {
		c.do(t, "", "apply", "--warnings-as-errors", "--dry-run=server", "--kustomize", folder)
	}
	c.awaitPod(t, "otelgpu", "app.kubernetes.io/name=collector-node")
}

// injected returns the names of the containers that have otelgpu. It checks that each has all of it, and once.
func injected(t *testing.T, p pod) (names []string) {
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		var additions []string
		for _, m := range c.VolumeMounts {
			if strings.HasPrefix(m.Name, "otelgpu-") && m.ReadOnly {
				additions = append(additions, m.MountPath)
			}
		}
		for _, v := range c.Env {
			namesContainer := v.Name == "OTELGPU_DEFAULT_K8S_CONTAINER_NAME" && v.Value == c.Name
			if namesContainer || strings.HasPrefix(v.Value, auditor) {
				additions = append(additions, v.Name)
			}
		}
		if additions != nil {
			all := []string{"/otelgpu/files", "/otelgpu/socket", "OTELGPU_DEFAULT_K8S_CONTAINER_NAME", "LD_AUDIT"}
			assert.ElementsMatch(t, all, additions, c.Name)
			names = append(names, c.Name)
		}
	}
	return names
}

func (c *cluster) checkChoiceOfContainers(t *testing.T) {
	const spec = `
  resourceClaims: [{name: gpu, resourceClaimName: gpu}],
  volumes: [{name: data, emptyDir: {}}],
  initContainers: [{name: download, image: app}, {name: warm-up, ` + withGPU + `}],
  containers: [
    {name: proxy, image: app},
    {name: whole, ` + withGPU + `, ` + hardened + `, volumeMounts: [{name: data, mountPath: /otelgpu-data}]},
    {name: mig, image: app, resources: {limits: {nvidia.com/mig-1g.10gb: 1}}},
    {name: amd, image: app, resources: {limits: {amd.com/gpu: 1}}},
    {name: claim, image: app, resources: {claims: [{name: gpu}]}},
    {name: visible, image: app, env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]},
    {name: hidden, image: app, env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}]},
    {name: zero, image: app, resources: {limits: {nvidia.com/gpu: 0, cpu: 1}}},
    {name: clash, ` + withGPU + `, volumeMounts: [{name: data, mountPath: /otelgpu/}]}]`
	for metadata, want := range map[string][]string{
		"": {"warm-up", "whole", "mig", "amd", "claim", "visible"},
		`annotations: {otelgpu/containers: "proxy, mig,absent"}`: {"proxy", "mig"},
	} {
		p := c.admit(t, labelled(metadata, spec))
		assert.Equal(t, want, injected(t, p))
		assert.Equal(t, "injected: "+strings.Join(want, ", "), p.Metadata.Annotations[statusAnnotation])
	}
	for _, labels := range []string{"", `labels: {otelgpu/inject: "false"}`} {
		p := c.admit(t, podManifest(labels, spec))
		assert.Empty(t, injected(t, p), labels)
		assert.Empty(t, p.Metadata.Annotations, labels)
	}
}

func (c *cluster) checkSkippedPods(t *testing.T) {
	const plain = "containers: [{name: app, " + withGPU + ", " + hardened + "}]"
	const mounting = "volumes: [{name: data, emptyDir: {}}], " +
		"containers: [{name: app, " + withGPU + ", volumeMounts: [{name: data, mountPath: /otelgpu/files}]}]"
	const tuned = "containers: [{name: app, " + withGPU + ", env: [{name: GLIBC_TUNABLES, value: glibc.rtld.nns=16}]}]"
	for _, test := range []struct{ metadata, spec, reason string }{
		{"namespace: baseline", plain, "baseline forbids host paths"},
		{"namespace: restricted", plain, "restricted forbids host paths"},
		{"", plain + ", hostUsers: false", "user namespace"},
		{"", oneContainer + ", os: {name: windows}", "not for Linux"},
		{"", plain + ", volumes: [{name: otelgpu-files, emptyDir: {}}]", "a volume of its own"},
		{"", mounting, "a mount of its own"},
		{"", tuned, "glibc.rtld.nns"},
		{"", plain + ", runtimeClassName: gvisor", "a sandbox"},
		{"", "containers: [{name: app, image: app}]", "no container asks for a GPU"},
		{"annotations: {otelgpu/containers: absent}", plain, "names no container"},
	} {
		p := c.admit(t, labelled(test.metadata, test.spec))
		assert.Regexp(t, "^skipped: .*"+test.reason, p.Metadata.Annotations[statusAnnotation])
		assert.Empty(t, injected(t, p), test.reason)
		assert.Empty(t, p.Spec.SecurityContext.SupplementalGroups, test.reason)
		assert.False(t, slices.ContainsFunc(p.Spec.Volumes, func(v volume) bool { return v.HostPath.Path != "" }))
	}
}

// checkThatItOnlyAdds compares every field of a pod with those that it has without the label. The pod is large, since
// the API server gives a policy up once it has cost too much.
func (c *cluster) checkThatItOnlyAdds(t *testing.T) {
	env := "{name: LD_AUDIT, valueFrom: {secretKeyRef: {name: own, key: auditor, optional: true}}}, {name: EMPTY}"
	for i := range 300 {
		env += fmt.Sprintf(", {name: OWN_%d, value: '$(LD_AUDIT) <&>'}", i)
	}
	spec := "automountServiceAccountToken: false, securityContext: {supplementalGroups: [7], fsGroup: 8}, " +
		"volumes: [{name: own, secret: {secretName: own, defaultMode: 256}}], containers: ["
	for i := range 16 {
		const mounts = "volumeMounts: [{name: own, mountPath: /own, subPath: a}]"
		spec += fmt.Sprintf("{name: app-%d, %s, %s, %s, env: [%s]},", i, withGPU, hardened, mounts, env)
	}
	spec += "]"
	specOf := func(manifest string) any {
		var p struct{ Spec any }
		require.NoError(t, json.Unmarshal(c.do(t, manifest, "create", "--dry-run=server", "-ojson", "-f-"), &p))
		return p.Spec
	}
	assertExtends(t, specOf(podManifest("", spec)), specOf(labelled("", spec)), "spec")

	p := c.admit(t, labelled("annotations: {own: kept}", spec))
	assert.Len(t, injected(t, p), 16)
	assert.Empty(t, p.Spec.InitContainers, "the pod would wait for an image")
	assert.Equal(t, []int{7, 4317}, p.Spec.SecurityContext.SupplementalGroups)
	assert.Equal(t, "kept", p.Metadata.Annotations["own"])
}

// assertExtends checks that a JSON value differs from another only by items at the ends of its lists.
func assertExtends(t *testing.T, original, extended any, path string) {
	switch original := original.(type) {
	case map[string]any:
		require.Len(t, extended, len(original), path)
		for key, value := range original {
			assertExtends(t, value, extended.(map[string]any)[key], path+"."+key)
		}
	case []any:
		require.GreaterOrEqual(t, len(extended.([]any)), len(original), path)
		for i, value := range original {
			assertExtends(t, value, extended.([]any)[i], fmt.Sprint(path, ".", i))
		}
	default:
		assert.Equal(t, original, extended, path)
	}
}

func (c *cluster) checkSecondPass(t *testing.T) {
	// The API server runs the policy again after a webhook has changed the pod.
	manifest := podManifest(`labels: {platform: "true", `+injectLabel+"}", oneContainer)
	p := c.admit(t, manifest)
	assert.Equal(t, []string{"app", "worker"}, injected(t, p))
	assert.Equal(t, "injected: app, worker", p.Metadata.Annotations[statusAnnotation])
	assert.Equal(t, []int{4317}, p.Spec.SecurityContext.SupplementalGroups)

	// A user may also create a copy of a pod that has been changed.
	stored := c.do(t, labelled("", oneContainer), "create", "--dry-run=server", "-ojson", "-f-")
	var original pod
	require.NoError(t, json.Unmarshal(stored, &original))
	assert.Equal(t, original.Spec, c.admit(t, string(stored)).Spec)
}

func (c *cluster) checkPatch(t *testing.T) {
	unlabelled := strings.Replace(read(t, manifests+"workload.yaml"), injectLabel, `by: patch`, 1)
	patched := c.do(t, unlabelled, "patch", "--local", "-f-", "-ojson", "--patch-file", manifests+"patch.yaml")
	c.do(t, string(patched), "create", "--warnings-as-errors", "--namespace=training", "-f-")
	c.do(t, "", "create", "--warnings-as-errors", "--filename", manifests+"workload.yaml")

	byPatch := c.awaitPod(t, "training", "by=patch")
	byPolicy := c.awaitPod(t, "default", "app.kubernetes.io/name=inference")
	assert.Equal(t, []string{"inference"}, injected(t, byPatch))
	assert.Equal(t, normalized(byPolicy).Spec, normalized(byPatch).Spec)
}

// normalized sorts a pod's lists by name, and leaves out the service account's volume, whose name is random.
func normalized(p pod) pod {
	isRandom := func(name string) bool { return strings.HasPrefix(name, "kube-api-access-") }
	p.Spec.Volumes = slices.DeleteFunc(p.Spec.Volumes, func(v volume) bool { return isRandom(v.Name) })
	c := &p.Spec.Containers[0]
	c.VolumeMounts = slices.DeleteFunc(c.VolumeMounts, func(m mount) bool { return isRandom(m.Name) })
	slices.SortFunc(c.Env, func(a, b envVar) int { return strings.Compare(a.Name, b.Name) })
	return p
}

// editPolicy applies the policy with one text replaced.
func (c *cluster) editPolicy(t *testing.T, old, replacement string) {
	policy := read(t, manifests+"policy.yaml")
	require.Contains(t, policy, old)
	c.do(t, strings.Replace(policy, old, replacement, 1), "apply", "--filename=-")
}

func (c *cluster) checkStricterDefault(t *testing.T) {
	c.editPolicy(t, `"'privileged'"`, `"'baseline'"`)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Contains(t, c.admit(t, labelled("", oneContainer)).Metadata.Annotations[statusAnnotation], "skipped")
	}, pollLimit, pollEvery)
	assert.Equal(t, []string{"app"}, injected(t, c.admit(t, labelled("namespace: serving", oneContainer))))
}

func (c *cluster) checkFailingPolicy(t *testing.T) {
	c.editPolicy(t, `"4317"`, "object.spec.absent")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		p := c.admit(t, labelled("namespace: serving", oneContainer))
		assert.Empty(t, p.Metadata.Annotations)
		assert.Empty(t, p.Spec.Containers[0].Env)
	}, pollLimit, pollEvery)
}
