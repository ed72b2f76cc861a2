package console

import (
	"encoding/json"
	"net/http"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/health"
	"github.com/shardmerge/dm/dm/internal/front/web"
)

// A form is answered with an outcome and never with itself, so what was typed into it, which may be
// a password, stays in the browser and is in no reply.

// outcome is what an action has come to.
type outcome struct {
	Level         health.Level
	Title, Remedy string
	Notes         []string
	// Report is text whose lines and spaces matter.
	Report string
	Head   []string
	Rows   few[[]string]
	// next is the page to show the outcome on, if not that of the form.
	next string
}

// failed keeps the report and the notes, which say more of the error.
func (o outcome) failed(err error) outcome {
	e := dmerr.Parse(err.Error())
	o.Level, o.Title, o.Remedy, o.next = health.Trouble, e.Plain(), e.Remedy, ""
	return o
}

// on adds what went wrong on each source.
func (o outcome) on(results []control.SourceResult) outcome {
	for _, result := range results {
		if result.Err != nil {
			e := dmerr.Parse(result.Err.Error())
			o.Level, o.Notes = health.Trouble, append(o.Notes, "Source "+result.Source+": "+e.Plain()+". "+e.Remedy)
		}
	}
	return o
}

func (o outcome) step() step { return step{HTML: string(render("", "outcome", o)), Next: o.next} }

const stepsType = "application/x-ndjson"

// step is one line of the reply to a form. All but the last hold only Progress.
type step struct {
	Progress string `json:"progress,omitempty"`
	HTML     string `json:"html,omitempty"`
	Next     string `json:"next,omitempty"`
	Reload   bool   `json:"reload,omitempty"`
}

func send(w http.ResponseWriter, s step) error {
	w.Header().Set("Content-Type", stepsType)
	return json.NewEncoder(w).Encode(s)
}

func (c *Console) action(act func(request) (outcome, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var (
			result outcome
			begun  bool
		)
		request, err := c.read(r)
		request.progress = func(text string) error {
			if text == "" {
				return nil
			}
			begun = true
			if err := send(w, step{Progress: text}); err != nil {
				return err
			}
			return http.NewResponseController(w).Flush()
		}
		if err == nil {
			result, err = act(request)
		}
		if err != nil {
			status, err := web.Failure(r.Context(), err)
			if result = result.failed(err); !begun {
				w.Header().Set("Content-Type", stepsType)
				w.WriteHeader(status)
			}
		}
		_ = send(w, result.step()) // The browser has gone.
	}
}
