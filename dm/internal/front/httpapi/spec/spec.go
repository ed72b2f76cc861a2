// Package spec holds the HTTP API's OpenAPI document, and the types and routes that are generated from it.
package spec

import (
	_ "embed"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
)

//go:generate go run github.com/oapi-codegen/oapi-codegen/v2/cmd/oapi-codegen@v2.9.0 -config generate.yaml openapi.yaml

//go:embed openapi.yaml
var text []byte

// Document returns the document, which is not to be changed.
var Document = sync.OnceValue(func() *openapi3.T {
	document, err := openapi3.NewLoader().LoadFromData(text)
	if err != nil {
		panic(err) // It is part of the program, and a test loads it.
	}
	return document
})
