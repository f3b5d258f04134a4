//go:build linux && install

package install

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGoInstall(t *testing.T) {
	u := newUser(t)
	u.useGit()
	u.do("GOBIN="+u.dir, "go", "install", module+"/cmd/otelgpu@"+u.commit())
	u.version("./otelgpu")
	u.replay("./otelgpu")
	u.compile(u.unpacked("./otelgpu"))
	u.trace("./otelgpu")
}

func TestLibrary(t *testing.T) {
	u := newUser(t)
	u.useGit()
	u.do("cp", u.clone+"/test/install/testdata/service/main.go", ".")
	u.do("go", "mod", "init", "example.test/service")
	u.do("go", "get", module+"/otelgpu@"+u.commit(), module+"/otelgpu/otlp@"+u.commit())
	u.do("go", "build")
	for _, text := range []string{u.do("cat", "go.mod", "go.sum"), u.do("go", "list", "-deps")} {
		assert.NotContains(t, text, "sqlite", "the command's dependencies are not the service's")
		assert.NotContains(t, text, "cobra", "the command's dependencies are not the service's")
	}
	u.do("./service")
	u.expectKernels()
}
