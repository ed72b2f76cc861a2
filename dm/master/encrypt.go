package master

import (
	"context"

	"github.com/shardmerge/dm/dm/internal/base/security"
	"github.com/shardmerge/dm/dm/pb"
)

// Encrypt returns a password in the form that task and source files can hold in its place.
func (s *server) Encrypt(_ context.Context, request *pb.EncryptRequest) (*pb.EncryptResponse, error) {
	text, err := security.Encrypt(s.cfg.SecretKey, request.Plaintext)
	reply := &pb.EncryptResponse{Ciphertext: text}
	reply.Result, reply.Msg = outcome("", err)
	return reply, nil
}
