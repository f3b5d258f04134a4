//go:build linux && install

package install

import (
	"debug/elf"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestArchive(t *testing.T) {
	u := newUser(t)
	prefix := must(filepath.Abs("../../.cache/sysroot")) // a constant path keeps the build cache useful
	u.do("make", "-C", u.clone, "dist", "SYSROOT="+prefix)
	u.do("cp", "-r", u.clone+"/dist/.", ".")
	archive, _, _ := strings.Cut(u.do("LC_ALL=C", "sha256sum", "--check", "SHA256SUMS"), ":")
	u.do("tar", "-xzf", archive, "--strip-components=1")
	u.expect("the archive", archive, "otelgpu-"+u.version("./otelgpu")+"-linux-"+runtime.GOARCH+".tar.gz")
	u.do("test", "-s", "LICENSE", "-a", "-s", "licenses/google.golang.org/grpc/LICENSE", "-a", "-s", "completions/_otelgpu", "-a", "-s", "completions/otelgpu.fish")
	u.expect("bash's completion", u.do("bash", "-c", ". completions/otelgpu.bash && complete -p otelgpu | grep -o __start_otelgpu"), "__start_otelgpu")

	sysroot := must(filepath.Glob(prefix + "/*/sysroot"))[0]
	u.compile(".", "--sysroot="+sysroot, "-B"+sysroot+"/usr/lib64")
	u.env = append(u.env, "CC=no-such-compiler")
	u.replay("./otelgpu")
	u.trace("./otelgpu")

	libraries := must(filepath.Glob(u.unpacked("./otelgpu") + "/*.so"))
	u.expect("libraries", strconv.Itoa(len(libraries)), "2")
	for _, path := range append(libraries, u.dir+"/otelgpu") {
		u.checkNeeds(path)
	}

	// The command runs itself again, so it cannot be the loader's argument.
	u.do("ln", "-s", sysroot+"/lib64/ld-2.28.so", "ld.so")
	u.setLoader("otelgpu", "ld.so")
	u.setLoader("program", "ld.so")
	u.newCollector()
	old := []string{"LD_LIBRARY_PATH=" + sysroot + "/lib64", "LD_BIND_NOW=1", "./otelgpu"}
	u.replay(old...)
	u.expect("glibc", u.trace(old...), "2.28")
}

// checkNeeds holds a file to the libraries and symbols of glibc 2.28.
func (u *user) checkNeeds(path string) {
	file := must(elf.Open(path))
	defer file.Close()
	for _, name := range must(file.ImportedLibraries()) {
		if stem, _, _ := strings.Cut(name, "."); !slices.Contains([]string{"libc", "libdl", "libpthread", "libresolv"}, stem) && !strings.HasPrefix(stem, "ld-linux") {
			u.Errorf("%s needs %s", path, name)
		}
	}
	for _, symbol := range must(file.ImportedSymbols()) {
		minor, _, _ := strings.Cut(strings.TrimPrefix(symbol.Version, "GLIBC_2."), ".")
		if n, err := strconv.Atoi(minor); err != nil || n > 28 {
			u.Errorf("%s needs %s of version %q", path, symbol.Name, symbol.Version)
		}
	}
}

// setLoader overwrites the name of a program's loader with a shorter one. Another process
// does it: a child that a parallel test forks could keep the file open, and so unrunnable.
func (u *user) setLoader(program, loader string) {
	file := must(elf.Open(filepath.Join(u.dir, program)))
	defer file.Close()
	u.do("sh", "-c", fmt.Sprintf(`printf '%s\0' | dd of=%s bs=1 seek=%d conv=notrunc`, loader, program, file.Section(".interp").Offset))
}
