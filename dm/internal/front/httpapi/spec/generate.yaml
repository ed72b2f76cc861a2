package: spec
output: spec.gen.go
generate: {models: true, std-http-server: true, strict-server: true}
compatibility: {always-prefix-enum-values: true}
output-options:
  name-normalizer: ToCamelCaseWithInitialisms
  additional-initialisms: [DDL, GTID, SSL, CA, CN]
