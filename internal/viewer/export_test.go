package viewer

import (
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/timeline"
)

func TestExport(t *testing.T) {
	r := newRig(t, Config{Export: func(w io.Writer, processes iter.Seq[*timeline.Process]) (err error) {
		for p := range processes {
			for record := range p.Records {
				_, err = fmt.Fprint(w, record.Start-t0, ";")
			}
		}
		return err
	}})
	r.feed(4)
	url := r.listen() + "export"
	for query, want := range map[string]string{
		"": "200 0;1000;2000;3000;",
		fmt.Sprintf("?from=%d&to=%d", t0+1500, t0+2100): "200 1000;2000;",
		"?from=yesterday": `400 "yesterday" is not a time`,
		"?from=2&to=1":    "400 the export must not end before",
	} {
		require.Eventually(t, r.isExportFree, patience, poll, "the last export has ended")
		status, body, _ := get(url + query)
		require.Contains(t, fmt.Sprint(status, " ", body), want)
	}
}

func TestAFailedExportIsNoFile(t *testing.T) {
	for _, written := range []int{10, 1 << 20} {
		r := newRig(t, Config{Export: func(w io.Writer, _ iter.Seq[*timeline.Process]) error {
			_, _ = w.Write(make([]byte, written))
			panic("no such name")
		}})
		status, body, err := get(r.listen() + "export")
		if written == 10 {
			assert.Equal(t, http.StatusInternalServerError, status)
			assert.Contains(t, body, "The export failed: panic in the viewer: no such name")
		} else {
			require.Error(t, err, "half an export came as a whole one")
		}
	}
}

func TestAStalledDownloadEnds(t *testing.T) {
	warnings := make(chan error, 1)
	endless := func(w io.Writer, _ iter.Seq[*timeline.Process]) (err error) {
		block := make([]byte, 1<<20)
		for err == nil {
			_, err = w.Write(block)
		}
		return err
	}
	r := newRig(t, Config{Warn: func(err error) { warnings <- err }, Export: endless})
	r.timeout = 100 * time.Millisecond
	server := httptest.NewServer(r)
	defer server.Close()
	if response, err := http.Get(server.URL + "/export"); err == nil { // a slow machine may be cut off sooner
		defer response.Body.Close()
	}
	require.ErrorIs(t, <-warnings, os.ErrDeadlineExceeded)
	require.Eventually(t, r.isExportFree, patience, poll, "another may start")
}

func TestAnExportOutlastsTheHostsWriteTimeout(t *testing.T) {
	const limit = 300 * time.Millisecond
	slow := func(w io.Writer, _ iter.Seq[*timeline.Process]) error {
		time.Sleep(limit + 50*time.Millisecond)
		_, err := io.WriteString(w, "whole")
		return err
	}
	server := httptest.NewUnstartedServer(newRig(t, Config{Export: slow}))
	server.EnableHTTP2 = true
	server.Config.WriteTimeout = limit
	server.StartTLS()
	defer server.Close()
	require.Eventually(t, func() bool { // On a busy machine, the limit may pass before the export begins.
		response, err := server.Client().Get(server.URL + "/export")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body) == "whole"
	}, patience, poll, "an export comes through")
}

func TestASecondExportWaitsForTheFirst(t *testing.T) {
	r := newRig(t, Config{Export: func(w io.Writer, _ iter.Seq[*timeline.Process]) error {
		_, err := io.WriteString(w, "whole")
		return err
	}})
	require.True(t, r.exports.tryAcquire())
	time.AfterFunc(50*time.Millisecond, r.exports.release)
	_, body, err := get(r.listen() + "export")
	require.NoError(t, err)
	assert.Equal(t, "whole", body)
}
