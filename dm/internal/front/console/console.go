// Package console serves /dashboard/. Every page is rendered here, from package control's answers.
// The one script keeps a page current and sends its forms, and knows nothing of tasks or locks.
package console

import (
	"context"
	"embed"
	"net/http"
	"net/url"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
	"github.com/shardmerge/dm/dm/internal/control"
	"github.com/shardmerge/dm/dm/internal/front/web"
)

// Root is where the console is served.
const Root = "/dashboard/"

//go:embed static
var static embed.FS

// Console is the handler of Root.
type Console struct {
	http.Handler
	site   *web.Site
	trends trends
}

// New returns a master's console.
func New(site *web.Site) *Console {
	c := &Console{site: site}
	// Names go in the query, since a path cannot hold one such as "..".
	led := http.NewServeMux()
	for path, show := range map[string]func(request) (page, error){
		"{$}": overview, "task": taskPage, "task/new": newTaskPage, "task/edit": editTaskPage,
		"task/repair": repairPage, "task/cut-over": cutOverPage,
		"lock": lockPage, "lock/ruling": rulingPage, "rulings": historyPage,
		"sources": sourcesPage, "cluster": clusterPage,
	} {
		led.Handle("GET "+Root+path, c.page(show))
	}
	for path, act := range map[string]func(request) (outcome, error){
		"task/check": checkTask, "task/start": startTask, "task/update": updateTask,
		"task/pause": pauseTask, "task/resume": resumeTask, "task/stop": stopTask,
		"task/verify": verify, "task/resync": resync, "task/cut-over": cutOver,
		"lock/ruling": rule, "sources": addSource,
	} {
		led.Handle("POST "+Root+path, c.action(act))
	}
	led.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		c.refuse(w, r, http.StatusNotFound, dmerr.BadRequest.New("there is no page %s", r.URL.Path).Fix("Start from the list of tasks."))
	})

	// The page that asks for the token needs these without it.
	open := http.NewServeMux()
	open.Handle("GET "+Root+"static/{file}", http.StripPrefix(Root, http.FileServerFS(static)))
	open.Handle("POST "+Root+"sign-in", web.Buffer(http.HandlerFunc(c.signIn), c.refuse))
	open.HandleFunc("POST "+Root+"sign-out", c.signOut)
	open.Handle("/", site.Admit(site.Lead(led, c.refuse), c.refuse))
	c.Handler = site.Screen(open, c.refuse)
	return c
}

// request is what a page or an action is given. Its context ends with the term.
type request struct {
	ctx     context.Context
	actions *control.Service
	trends  *trends
	// Values holds the query and the form.
	url.Values
	// progress tells the browser how an action is getting on.
	progress func(text string) error
}

func (c *Console) read(r *http.Request) (request, error) {
	if err := r.ParseForm(); err != nil {
		// The cause would quote the form, which may hold a password.
		return request{}, dmerr.BadRequest.New("the address or the form is not validly encoded").Fix("Load the page again.")
	}
	return request{ctx: r.Context(), actions: c.site.Actions(r.Context()), trends: &c.trends, Values: r.Form}, nil
}

// task returns the name of the task that the request is about. To control, an empty one would mean all.
func (r request) task() (string, error) {
	if r.Get("task") == "" {
		return "", dmerr.BadRequest.New("no task is named").Fix("Start from the list of tasks.")
	}
	return r.Get("task"), nil
}

// link returns the address of a page, with a query of names and values in turn.
func link(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	return (&url.URL{Path: Root + path, RawQuery: query.Encode()}).String()
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	if !c.site.SignIn(w, r.PostFormValue("token")) {
		c.refuse(w, r, http.StatusUnauthorized, dmerr.BadRequest.New("that is not the token").Fix("Paste the content of the master's --http-token-path."))
		return
	}
	_ = send(w, step{Reload: true}) // The browser has gone.
}

func (c *Console) signOut(w http.ResponseWriter, _ *http.Request) {
	c.site.SignOut(w)
	_ = send(w, step{Reload: true}) // The browser has gone.
}
