package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// validate holds a request against its operation, and leaves it a body that the generated code can
// read. Its errors quote no value, since any may be a password.
func validate(r *http.Request, operation *openapi3.Operation) error {
	// Stock passes over what it does not know, and its users' scripts have such things in them.
	own := slices.Contains([]string{"locks", "repairs"}, operation.Tags[0])
	for _, name := range slices.Sorted(maps.Keys(r.URL.Query())) {
		switch {
		case operation.Parameters.GetByInAndName(openapi3.ParameterInQuery, name) != nil:
		case own:
			return dmerr.BadRequest.New("this route has no parameter %.64q", name).Fix(seeDocs)
		default:
			warn(r.Context(), fmt.Sprintf("the parameter %.64q is unknown, and has no effect", name))
		}
	}
	if operation.RequestBody == nil {
		return nil
	}
	text, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	var body any = map[string]any{}
	if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))); len(text) > 0 && string(text) != "null" {
		if err := json.Unmarshal(text, &body); err != nil {
			syntax := &json.SyntaxError{}
			errors.As(err, &syntax)
			return dmerr.BadRequest.New("the body is not valid JSON at byte %d", syntax.Offset).Fix("Send one JSON object, in UTF-8.")
		}
	}
	schema := operation.RequestBody.Value.Content.Get("application/json").Schema.Value
	unknown := prune(schema, body, "", nil)
	if own && len(unknown) > 0 {
		return dmerr.BadRequest.New("this route has no field %s", unknown[0]).Fix(seeDocs)
	}
	if err := schema.VisitJSON(body, openapi3.VisitAsRequest()); err != nil {
		wrong := &openapi3.SchemaError{Reason: "it does not fit its schema"}
		errors.As(err, &wrong)
		return dmerr.BadRequest.New("%s: %s", cmp.Or(strings.Join(wrong.JSONPointer(), "."), "the body"), wrong.Reason).Fix(seeDocs)
	}
	for _, path := range unknown {
		warn(r.Context(), "the field "+path+" is unknown, and has no effect")
	}
	text, err = json.Marshal(body)
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(text)), int64(len(text))
	return err
}

// prune removes from a value its nulls, which stand for a field left out, and the fields that the
// schema lacks. It adds the paths of those to unknown.
func prune(schema *openapi3.Schema, value any, path string, unknown []string) []string {
	switch value := value.(type) {
	case []any:
		for i := 0; i < len(value) && schema.Items != nil; i++ {
			unknown = prune(schema.Items.Value, value[i], fmt.Sprintf("%s%d.", path, i), unknown)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			switch field := cmp.Or(schema.Properties[name], schema.AdditionalProperties.Schema); {
			case field == nil:
				unknown = append(unknown, fmt.Sprintf("%s%.64s", path, name))
				delete(value, name)
			case value[name] == nil, name == "status_list": // A reply that is sent back has a status.
				delete(value, name)
			default:
				unknown = prune(field.Value, value[name], path+name+".", unknown)
			}
		}
	}
	return unknown
}
