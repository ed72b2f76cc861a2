package console

import (
	"bytes"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/front/health"
	"github.com/shardmerge/dm/dm/internal/front/web"
)

// listed bounds every list that grows with the shards, so that a page's size does not.
const listed = 20

// page names a file under pages/, and holds what that shows.
type page struct {
	File, Title string
	Data        any
}

//go:embed layout.html pages
var files embed.FS

var layout = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("layout.html").Funcs(template.FuncMap{
		"link":   link,
		"ruling": rulingLink,
		"join":   strings.Join,
		"number": humanize.Comma,
		"count":  health.Count[int32],
		"age":    health.Age,
		"since":  func(text string) string { return health.Age(health.Time(text)) },
		"plain":  func(text string) string { return dmerr.Parse(text).Plain() },
	}).ParseFS(files, "layout.html"))
})

// templates holds, by file, the layout with that page in it. Under "" is the layout alone.
var templates = sync.OnceValue(func() map[string]*template.Template {
	all := map[string]*template.Template{"": template.Must(layout().Clone())}
	names, _ := fs.Glob(files, "pages/*.html") // The pattern is valid.
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(layout().Clone()).ParseFS(files, name))
	}
	return all
})

// render panics on a fault in a template, which is one of the program.
func render(file, part string, data any) []byte {
	var text bytes.Buffer
	if err := templates()[file].ExecuteTemplate(&text, part, data); err != nil {
		panic(err)
	}
	return text.Bytes()
}

func (c *Console) page(show func(request) (page, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var p page
		request, err := c.read(r)
		if err == nil {
			p, err = show(request)
		}
		if err == nil {
			c.write(w, http.StatusOK, p)
			return
		}
		status, err := web.Failure(r.Context(), err)
		if web.Missing(err) {
			status = http.StatusNotFound
		}
		c.refuse(w, r, status, err)
	}
}

func (c *Console) write(w http.ResponseWriter, status int, p page) {
	text := render(p.File, "layout", struct {
		page
		SignedIn bool
	}{p, c.site.Config.HTTPToken != "" && status == http.StatusOK})
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write(text) // The browser has gone.
}

// refuse answers a form with an outcome, and anything else with a page.
func (c *Console) refuse(w http.ResponseWriter, r *http.Request, status int, err error) {
	switch {
	case r.Method == http.MethodPost:
		w.Header().Set("Content-Type", stepsType)
		w.WriteHeader(status)
		_ = send(w, outcome{}.failed(err).step()) // The browser has gone.
	case status == http.StatusUnauthorized:
		c.write(w, status, page{File: "sign-in", Title: "Sign in"})
	default:
		c.write(w, status, page{File: "failure", Title: http.StatusText(status), Data: outcome{}.failed(err)})
	}
}

// few is the beginning of a list.
type few[T any] struct {
	First []T
	More  int
}

func fewOf[T any](all []T, limit int) few[T] {
	limit = min(limit, len(all))
	return few[T]{all[:limit], len(all) - limit}
}
