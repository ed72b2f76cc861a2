package httpapi

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"path"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/shardmerge/dm/dm/internal/front/httpapi/spec"
)

//go:embed docs.html
var docsText string

var docsPage = template.Must(template.New("docs").Funcs(template.FuncMap{
	"has":  slices.Contains[[]string],
	"name": func(schema *openapi3.SchemaRef) string { return path.Base(schema.Ref) },
	"join": func(values []any) string { return fmt.Sprint(values) },
}).Parse(docsText))

func (api) GetDocs(context.Context, spec.GetDocsRequestObject) (spec.GetDocsResponseObject, error) {
	var page bytes.Buffer
	err := docsPage.Execute(&page, spec.Document())
	return spec.GetDocs200TextHTMLResponse{Body: &page, ContentLength: int64(page.Len())}, err
}

func (api) GetSpec(context.Context, spec.GetSpecRequestObject) (spec.GetSpecResponseObject, error) {
	var document spec.GetSpec200JSONResponse
	text, err := json.Marshal(spec.Document())
	if err == nil {
		err = json.Unmarshal(text, &document)
	}
	return document, err
}
