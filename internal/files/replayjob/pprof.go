package replayjob

import (
	"github.com/otelgpu/opentelemetry-gpu/internal/files/outfile"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/pprof"
)

// openPprof opens the file of --pprof before the replay, to fail early.
func (j Job) openPprof() (*pprof.File, error) {
	file, err := outfile.Replace(pprof.Target(j.Settings.Pprof, nil))
	if err != nil {
		return nil, err
	}
	return pprof.New(file), nil
}

// savePprof writes the profile. That of a replay that has failed does not replace an earlier one.
func (j Job) savePprof(profile *pprof.File, replayFailed bool) error {
	if replayFailed && profile.KeepsEarlier() {
		return errKept(profile.File)
	}
	if err := profile.Save(); err != nil {
		return err
	}
	j.Terminal.Tellf("the profile is in %s", profile.Name())
	return nil
}
