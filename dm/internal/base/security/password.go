package security

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"os"
	"strings"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

const (
	keySize = 32
	// separator stands between the IV and the cipher text.
	separator = '@'
	keyRemedy = "Write 64 hexadecimal digits to a file (openssl rand -hex 32) and start dm-master with --secret-key-path."
)

// ReadKey reads the file that --secret-key-path names. Without a path there is no key.
func ReadKey(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, dmerr.BadConfig.Wrap(err, "cannot read the secret key").Fix(keyRemedy)
	}
	key, err := hex.DecodeString(strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")))
	if err != nil || len(key) != keySize {
		return nil, dmerr.BadConfig.New("%s does not hold a secret key", path).Fix(keyRemedy)
	}
	return key, nil
}

// Encrypt returns a password in the form that task and source files take: the base64 of an IV,
// "@" and the AES-256-CFB cipher text.
func Encrypt(key []byte, password string) (string, error) {
	block, err := aes.NewCipher(key)
	if err != nil || len(key) != keySize {
		return "", dmerr.BadConfig.New("there is no secret key to encrypt with").Fix(keyRemedy)
	}
	sealed := make([]byte, aes.BlockSize+1+len(password))
	iv := sealed[:aes.BlockSize]
	if _, err := rand.Read(iv); err != nil {
		return "", err
	}
	sealed[aes.BlockSize] = separator
	//nolint:staticcheck // Stock DM's format is CFB.
	cipher.NewCFBEncrypter(block, iv).XORKeyStream(sealed[aes.BlockSize+1:], []byte(password))
	return base64.StdEncoding.EncodeToString(sealed), nil
}

// Decrypt undoes Encrypt. Without a key, or if text is not in that form, text is the password.
func Decrypt(key []byte, text string) string {
	block, err := aes.NewCipher(key)
	if err != nil || !Encrypted(text) {
		return text
	}
	sealed, _ := base64.StdEncoding.DecodeString(text)
	password := sealed[aes.BlockSize+1:]
	//nolint:staticcheck // Stock DM's format is CFB.
	cipher.NewCFBDecrypter(block, sealed[:aes.BlockSize]).XORKeyStream(password, password)
	return string(password)
}

// Encrypted reports whether text has the form that Encrypt gives.
func Encrypted(text string) bool {
	sealed, err := base64.StdEncoding.DecodeString(text)
	return err == nil && len(sealed) > aes.BlockSize && sealed[aes.BlockSize] == separator
}
