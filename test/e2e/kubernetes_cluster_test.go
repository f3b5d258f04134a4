//go:build e2e

package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const manifests = examples + "kubernetes/"

// A cluster is a real control plane on loopback: etcd, the API server, and the controllers that make pods.
// It has no kubelet. A [node] stands in for that.
type cluster struct {
	folder  string
	kubectl string
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{folder: t.TempDir(), kubectl: tool(t, "kubectl")}
	etcd := c.startEtcd(t)
	listeners := freeAddresses(t, "API")
	host, port, err := net.SplitHostPort(listeners["API"])
	require.NoError(t, err)
	c.writeCredentials(t, listeners["API"])
	start(t, "kube-apiserver", listeners, nil,
		"--feature-gates=MutatingAdmissionPolicy=true",
		"--runtime-config=admissionregistration.k8s.io/v1beta1=true",
		"--etcd-servers="+etcd,
		"--bind-address="+host,
		"--advertise-address="+host,
		"--secure-port="+port,
		"--cert-dir="+c.folder,
		"--token-auth-file="+c.path("tokens"),
		"--anonymous-auth=false",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+c.path("accounts.key"),
		"--service-account-signing-key-file="+c.path("accounts.key"),
		"--service-cluster-ip-range=10.0.0.0/24",
		"--allow-privileged",
		"--endpoint-reconciler-type=none",                   // It would refuse an address on loopback.
		"--disable-admission-plugins=TaintNodesByCondition", // No kubelet says that the node is ready.
	)
	require.EventuallyWithT(t, func(t *assert.CollectT) { c.do(t, "", "get", "--raw=/readyz") }, pollLimit, pollEvery)
	start(t, "kube-controller-manager", nil, nil,
		"--kubeconfig="+c.path("config"),
		"--controllers=daemonset,deployment,job,replicaset,serviceaccount",
		"--leader-elect=false",
		"--secure-port=0",
	)
	return c
}

func (c *cluster) path(name string) string { return filepath.Join(c.folder, name) }

// startEtcd returns the URL for clients.
func (c *cluster) startEtcd(t *testing.T) string {
	listeners := freeAddresses(t, "CLIENTS", "PEERS")
	clients := "http://" + listeners["CLIENTS"]
	peers := "http://" + listeners["PEERS"]
	start(t, "etcd", listeners, nil,
		"--data-dir="+c.path("etcd"),
		"--unsafe-no-fsync",
		"--listen-client-urls="+clients,
		"--advertise-client-urls="+clients,
		"--listen-peer-urls="+peers,
		"--initial-advertise-peer-urls="+peers,
		"--initial-cluster=default="+peers,
	)
	return clients
}

// writeCredentials makes an administrator, and the key that signs the tokens of service accounts.
func (c *cluster) writeCredentials(t *testing.T, address string) {
	const config = `{
		"current-context": "test",
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
		"clusters": [{"name": "test", "cluster": {"server": "https://%s", "certificate-authority": "apiserver.crt"}}],
		"users": [{"name": "admin", "user": {"token": %q}}]
	}`
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	encoded, err := x509.MarshalECPrivateKey(key)
	require.NoError(t, err)
	token := rand.Text()
	for name, content := range map[string][]byte{
		"accounts.key": pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded}),
		"tokens":       []byte(token + ",admin,admin,system:masters\n"),
		"config":       fmt.Appendf(nil, config, address, token),
	} {
		require.NoError(t, os.WriteFile(c.path(name), content, 0o600))
	}
}

// do runs kubectl with an input, and returns its output.
func (c *cluster) do(t testingT, input string, args ...string) []byte {
	t.Helper()
	var messages bytes.Buffer
	cmd := exec.Command(c.kubectl, args...)
	cmd.Env = []string{"HOME=" + c.folder, "KUBECONFIG=" + c.path("config")}
	cmd.Stdin = strings.NewReader(input)
	cmd.Stderr = &messages
	output, err := cmd.Output()
	require.NoError(t, err, "%v: %s", cmd, &messages)
	return output
}

// admit returns the pod that the API server would store for a manifest.
func (c *cluster) admit(t testingT, manifest string) (admitted pod) {
	t.Helper()
	output := c.do(t, manifest, "create", "--dry-run=server", "--output=json", "--filename=-")
	require.NoError(t, json.Unmarshal(output, &admitted))
	return admitted
}

// awaitPod returns the one pod with a label, once a controller has made it.
func (c *cluster) awaitPod(t *testing.T, namespace, selector string) (made pod) {
	t.Helper()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		var list struct{ Items []pod }
		output := c.do(t, "", "get", "pods", "--namespace", namespace, "--selector", selector, "--output=json")
		require.NoError(t, json.Unmarshal(output, &list))
		require.Len(t, list.Items, 1)
		made = list.Items[0]
	}, pollLimit, pollEvery)
	return made
}

func (c *cluster) configMap(t *testing.T, namespace, name string) map[string]string {
	var found object
	output := c.do(t, "", "get", "configmap", name, "--namespace", namespace, "--output=json")
	require.NoError(t, json.Unmarshal(output, &found))
	return found.Data
}
