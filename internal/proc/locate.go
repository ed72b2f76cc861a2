package proc

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
)

// Checkout returns the root of the source tree: the nearest directory, from the working one up, with a go.mod.
func Checkout() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", errors.New("the working directory is outside the source tree")
		}
		dir = parent
	}
}

// Built returns the program that the environment variable names, or else the one in the checkout's bin/.
func Built(variable, name string) (string, error) {
	path := os.Getenv(variable)
	if path == "" {
		root, err := Checkout()
		if err != nil {
			return "", err
		}
		path = filepath.Join(root, "bin", name)
	}
	path, err := exec.LookPath(path)
	if err != nil {
		return "", fmt.Errorf("no %s: run `make build`, or name one in $%s: %w", name, variable, err)
	}
	return filepath.Abs(path)
}

// reserved keeps a UDP socket open on each port that has been given out. The system then denies its
// number to every other caller, in test programs that run side by side too, until this one ends.
var reserved sync.Map

// FreePort returns a loopback port that nothing listens on and that no running program has had from it.
// The port lies below the ephemeral range, so no outgoing connection takes it while its server restarts.
func FreePort() (int, error) {
	const first, count = 11000, 21000
	for range 1000 {
		port := first + rand.IntN(count)
		reservation, err := net.ListenPacket("udp", Loopback(port))
		if err != nil {
			continue
		}
		reserved.Store(port, reservation)
		if l, err := net.Listen("tcp", Loopback(port)); err == nil {
			return port, l.Close()
		}
	}
	return 0, errors.New("found no free loopback port")
}

// Loopback returns the address of a loopback port.
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
