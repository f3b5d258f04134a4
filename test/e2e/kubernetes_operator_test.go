//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The OpenTelemetry operator gives Python this volume, and puts these folders around the container's PYTHONPATH.
const (
	operatorVolume = "opentelemetry-auto-instrumentation-python"
	operatorFolder = "/otel-auto-instrumentation-python"
	operatorHook   = operatorFolder + "/opentelemetry/instrumentation/auto_instrumentation"
)

type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

func add(path, value string) patchOperation {
	return patchOperation{Op: "add", Path: path, Value: json.RawMessage(value)}
}

// likeTheOperator makes the changes of the operator's Python injection to a pod's first container, which has a
// PYTHONPATH. It follows internal/instrumentation/python.go and sdk.go in the operator's source.
func likeTheOperator(p pod) []patchOperation {
	const first = "/spec/containers/0"
	env := p.Spec.Containers[0].Env
	i := slices.IndexFunc(env, func(v envVar) bool { return v.Name == "PYTHONPATH" })
	mounted := fmt.Sprintf(`{"name": %q, "mountPath": %q}`, operatorVolume, operatorFolder)
	return []patchOperation{
		add(fmt.Sprint(first, "/env/", i, "/value"), `"`+operatorHook+":"+env[i].Value+":"+operatorFolder+`"`),
		add(first+"/env/-", `{"name": "OTEL_SERVICE_NAME", "value": "named-by-the-operator"}`),
		add(first+"/env/-", `{"name": "OTEL_RESOURCE_ATTRIBUTES", "value": "service.version=7"}`),
		add(first+"/volumeMounts/-", mounted),
		add("/spec/volumes/-", fmt.Sprintf(`{"name": %q, "emptyDir": {}}`, operatorVolume)),
		add("/spec/initContainers",
			fmt.Sprintf(`[{"name": %q, "image": "python", "volumeMounts": [%s]}]`, operatorVolume, mounted)),
	}
}

// addingAWorker adds a container with a GPU, as the webhook of a serving platform may.
func addingAWorker(pod) []patchOperation {
	const worker = `{"name": "worker", "image": "worker", "resources": {"limits": {"nvidia.com/gpu": "1"}}}`
	return []patchOperation{add("/spec/containers/-", worker)}
}

// serveWebhook changes the pods that have the label NAME: "true". The API server takes a moment to notice it.
func (c *cluster) serveWebhook(t *testing.T, name string, change func(pod) []patchOperation) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct {
			Request struct {
				UID    string
				Object pod
			}
		}
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&review))
		patch, err := json.Marshal(change(review.Request.Object))
		assert.NoError(t, err)
		const answer = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
			"response": {"uid": %q, "allowed": true, "patchType": "JSONPatch", "patch": %q}}`
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, answer, review.Request.UID, base64.StdEncoding.EncodeToString(patch))
	}))
	t.Cleanup(server.Close)
	const configuration = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: %[1]s.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 30
    objectSelector: {matchLabels: {%[1]s: "true"}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    clientConfig: {url: %[2]q, caBundle: %[3]s}`
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	manifest := fmt.Sprintf(configuration, name, server.URL, base64.StdEncoding.EncodeToString(authority))
	c.do(t, manifest, "create", "--filename=-")
}
