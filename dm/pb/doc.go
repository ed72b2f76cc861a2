// Package pb holds the gRPC services of the master and the worker.
//
// Generating needs protoc on PATH; its two plugins are built from the tools module.
package pb

//go:generate go build -C ../../tools -o ../.tools/ google.golang.org/protobuf/cmd/protoc-gen-go google.golang.org/grpc/cmd/protoc-gen-go-grpc
//go:generate protoc -I ../.. --plugin=../../.tools/protoc-gen-go --plugin=../../.tools/protoc-gen-go-grpc --go_out=paths=source_relative:../.. --go-grpc_out=paths=source_relative:../.. dm/pb/status.proto dm/pb/relay.proto dm/pb/validation.proto dm/pb/worker.proto dm/pb/lock.proto dm/pb/master.proto
