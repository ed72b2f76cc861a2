package config

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/shardmerge/dm/dm/internal/base/dmerr"
)

// Program holds the settings that dm-master and dm-worker share.
type Program struct {
	Name          string `toml:"name"`
	AdvertiseAddr string `toml:"advertise-addr"`
	// Join lists masters' addresses, with commas. See Endpoints.
	Join       string `toml:"join"`
	LogLevel   string `toml:"log-level"`
	LogFile    string `toml:"log-file"`
	LogFormat  string `toml:"log-format"`
	LogRotate  string `toml:"log-rotate"`
	ConfigFile string `toml:"config-file"`
	Security

	// Version and PrintSample are -V and --print-sample-config; Usage is the text that -h asks
	// for. With any of them the caller prints and exits: the other settings are not checked.
	Version     bool   `toml:"-"`
	PrintSample bool   `toml:"-"`
	Usage       string `toml:"-"`
}

// Endpoints returns the addresses in Join as host:port.
func (p *Program) Endpoints() []string { return Endpoints(p.Join) }

// Endpoints splits a list of addresses at its commas and removes any http:// or https://.
func Endpoints(list string) []string {
	var addrs []string
	for _, addr := range splitList(list) {
		addrs = append(addrs, bareAddr(addr))
	}
	return addrs
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

func bareAddr(addr string) string {
	return strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(addr, "http://"), "https://"), "/")
}

func (p *Program) flags(program string) *flag.FlagSet {
	fs := flag.NewFlagSet(program, flag.ContinueOnError)
	fs.BoolVar(&p.Version, "V", false, "print the version and exit")
	fs.BoolVar(&p.PrintSample, "print-sample-config", false, "print a sample of the --config file and exit")
	fs.StringVar(&p.ConfigFile, "config", "", "TOML `file` with settings; flags win over it")
	fs.StringVar(&p.Name, "name", "", "`name` of this member, unique in the cluster")
	fs.StringVar(&p.AdvertiseAddr, "advertise-addr", "", "`host:port` at which others reach this member (default: the listen address)")
	fs.StringVar(&p.Join, "join", "", "`addresses` of the cluster's masters, with commas")
	fs.StringVar(&p.LogLevel, "L", "info", "log `level`: debug, info, warn, error or fatal")
	fs.StringVar(&p.LogFile, "log-file", "", "`file` to log to, in place of the terminal")
	fs.StringVar(&p.LogFormat, "log-format", "text", "log `format`: text or json")
	fs.StringVar(&p.SSLCA, "ssl-ca", "", "PEM `file` of the CA that signs the peers' certificates")
	fs.StringVar(&p.SSLCert, "ssl-cert", "", "PEM `file` of this member's certificate")
	fs.StringVar(&p.SSLKey, "ssl-key", "", "PEM `file` of this member's key")
	fs.Func("cert-allowed-cn", "common `names` that a peer's certificate may have, with commas", func(names string) error {
		for name := range strings.SplitSeq(names, ",") {
			if name = strings.TrimSpace(name); name != "" {
				p.CertAllowedCN = append(p.CertAllowedCN, name)
			}
		}
		return nil
	})
	return fs
}

// parse fills whole, of which p is a part, from the config file and then from args. It reports
// whether the program is to run.
func (p *Program) parse(fs *flag.FlagSet, args []string, whole any) (run bool, err error) {
	fs.SetOutput(io.Discard)
	err = fs.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		var usage strings.Builder
		fs.SetOutput(&usage)
		fs.PrintDefaults()
		p.Usage = fmt.Sprintf("Usage: %s [flags]\n\n%s", fs.Name(), &usage)
		return false, nil
	}
	if err == nil && fs.NArg() > 0 {
		err = fmt.Errorf("%q is not a flag", fs.Arg(0))
	}
	if err != nil {
		return false, dmerr.BadConfig.New("%v", err).Fix("Run `%s --help` for the flags.", fs.Name())
	}
	if p.Version || p.PrintSample {
		return false, nil
	}
	if p.ConfigFile == "" {
		return true, nil
	}
	allowed := slices.Clone(p.CertAllowedCN)
	if err := readTOMLFile(p.ConfigFile, whole); err != nil {
		return false, err
	}
	if len(allowed) > 0 {
		p.CertAllowedCN = nil // the flag replaces the file's list
	}
	return true, fs.Parse(args)
}

// complete checks the shared settings, given the listen address and its key.
func (p *Program) complete(listenKey string, listen *string) error {
	if *listen == "" {
		return dmerr.BadConfig.New("%s is not set", listenKey).Fix("Give the address to listen on: --%s=127.0.0.1:PORT.", listenKey)
	}
	*listen, p.AdvertiseAddr = bareAddr(*listen), bareAddr(p.AdvertiseAddr)
	if _, err := hostOf(listenKey, *listen); err != nil {
		return err
	}
	if p.AdvertiseAddr == "" {
		p.AdvertiseAddr = *listen
	}
	host, err := hostOf("advertise-addr", p.AdvertiseAddr)
	if err != nil {
		return err
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		return dmerr.BadConfig.New("others cannot reach this member at %q", p.AdvertiseAddr).
			Fix("Set --advertise-addr to this machine's own host:port.")
	}
	for _, addr := range p.Endpoints() {
		if _, err := hostOf("join", addr); err != nil {
			return err
		}
	}
	p.LogLevel, p.LogFormat = strings.ToLower(p.LogLevel), strings.ToLower(p.LogFormat)
	if p.LogLevel == "warning" {
		p.LogLevel = "warn"
	}
	if !slices.Contains([]string{"debug", "info", "warn", "error", "fatal"}, p.LogLevel) {
		return dmerr.BadConfig.New("%q is not a log level", p.LogLevel).Fix("Use debug, info, warn, error or fatal.")
	}
	if p.LogFormat != "text" && p.LogFormat != "json" {
		return dmerr.BadConfig.New("%q is not a log format", p.LogFormat).Fix("Use text or json.")
	}
	_, err = p.Server()
	return err
}

func (p *Program) notices() []string {
	if p.LogRotate == "" {
		return nil
	}
	return []string{"log-rotate has no effect"}
}

func hostOf(key, addr string) (string, error) {
	host, port, err := net.SplitHostPort(addr)
	if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || number == 0 {
		return "", dmerr.BadConfig.New("%s: %q is not an address", key, addr).Fix("Write host:port, with a port from 1 to 65535.")
	}
	return host, nil
}

// ReadFile returns the text of a configuration file. It stops reading at MaxFileSize.
func ReadFile(path string) (string, error) {
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer func() { _ = file.Close() }()
		data, err = io.ReadAll(io.LimitReader(file, MaxFileSize+1))
	}
	if err != nil {
		return "", dmerr.BadConfig.Wrap(err, "cannot read %s", path).Fix("Check the path and its permissions.")
	}
	return cleanText(path, string(data))
}

func readTOMLFile(path string, into any) error {
	text, err := ReadFile(path)
	if err != nil {
		return err
	}
	// The decoder's work grows with the square of the nesting, which these bound.
	if strings.Count(text, "[")+strings.Count(text, "{")+strings.Count(text, ".") > maxTOMLMarks {
		return dmerr.BadConfig.New("%s has more than %d brackets and dots", path, maxTOMLMarks).Fix("Check that this is the right file.")
	}
	meta, err := toml.Decode(text, into)
	if err != nil {
		return dmerr.BadConfig.New("%s: %s", path, tomlProblem(err)).
			Fix("Write each setting as `key = value`, text in double quotes and numbers without.")
	}
	if unknown := meta.Undecoded(); len(unknown) > 0 {
		key := unknown[0].String()
		return dmerr.BadConfig.New("%s: unknown key %q", path, key).
			Fix("%s", suggest(key, keysOf(reflect.TypeOf(into).Elem(), "toml")))
	}
	return nil
}
