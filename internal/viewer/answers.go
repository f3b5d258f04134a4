package viewer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/otelgpu/opentelemetry-gpu/internal/analysis/timeline"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/clip"
)

// maxReply is the length in bytes to which an error or a reply of the console is cut.
const maxReply = 64 << 10

// answer returns the answer to the JSON of a question. Whatever goes wrong becomes the answer's error.
func (v *Viewer) answer(ctx context.Context, text []byte) timeline.Answer {
	var question timeline.Question
	var answer timeline.Answer
	err := v.catchPanic(func() error {
		if err := decodeQuestion(text, &question); err != nil {
			return err
		}
		return v.dispatch(ctx, &question, &answer)
	})
	if err != nil {
		answer = timeline.Answer{Error: clip.Text(err.Error(), maxReply)}
	}
	answer.Seq = question.Seq
	return answer
}

// decodeQuestion sets the question's number even if the rest is malformed, so that the page can match the error.
func decodeQuestion(text []byte, question *timeline.Question) error {
	err := json.Unmarshal(text, question)
	if err == nil {
		return nil
	}
	var numbered struct{ Seq int64 }
	if err := json.Unmarshal(text, &numbered); err == nil {
		question.Seq = numbered.Seq
	}
	return fmt.Errorf("the question is malformed: %w", err)
}

// dispatch passes a command on to the program, and any other question to the window.
func (v *Viewer) dispatch(ctx context.Context, q *timeline.Question, a *timeline.Answer) (err error) {
	switch {
	case q.Capture != nil && v.config.Capture == nil:
		return errors.New("capture cannot be switched here")
	case q.Profile && v.config.Profile == nil:
		return errors.New("no profile window can be opened here")
	case q.Console != nil && v.config.Console == nil:
		return errors.New("there is no console here")
	case q.Capture != nil:
		return v.switchCapture(ctx, *q.Capture)
	case q.Profile:
		return v.openProfileWindow(ctx)
	case q.Console != nil:
		a.Reply, err = v.sendToConsole(ctx, *q.Console)
		return err
	default:
		return v.query(ctx, q, a)
	}
}

// query answers a question from a snapshot of the window.
func (v *Viewer) query(ctx context.Context, q *timeline.Question, a *timeline.Answer) (err error) {
	if !v.queries.acquire(ctx) {
		return errClosed
	}
	defer v.queries.release()

	snapshot := v.window.Snapshot()
	switch {
	case q.View != nil:
		a.Frame, err = snapshot.Frame(*q.View, v.config.Messages)
	case q.Panels != nil:
		a.Panels, err = snapshot.Panels(*q.Panels)
	case q.Details != "":
		a.Details, err = snapshot.Details(q.Details)
	case q.Step != nil:
		a.Details, err = snapshot.Step(*q.Step)
	case q.Request != 0:
		a.Request, err = snapshot.Request(q.Request)
	case q.Matches != nil:
		a.Matches, err = snapshot.Matches(*q.Matches)
	case q.Flame != nil:
		a.Flame, err = snapshot.Flame(*q.Flame)
	default:
		return errors.New("the question asks for nothing that this viewer knows")
	}
	v.addLinks(a)
	return err
}

// addLinks gives each request of an answer the link to its trace.
func (v *Viewer) addLinks(a *timeline.Answer) {
	if a.Request != nil {
		v.linkRequest(a.Request)
	}
	if a.Details != nil && a.Details.Request != nil {
		v.linkRequest(a.Details.Request)
	}
	if a.Panels != nil {
		v.linkRequests(a.Panels.Requests.Rows)
	}
}

// linkRequest links a request and its members. A request that was not sampled is in no back end, and gets no link.
func (v *Viewer) linkRequest(r *timeline.Request) {
	if r.Sampled {
		r.Link = v.config.traceURL(r.TraceID, r.SpanID)
	}
	v.linkRequests(r.Members)
}

func (v *Viewer) linkRequests(requests []timeline.Request) {
	for i := range requests {
		v.linkRequest(&requests[i])
	}
}
