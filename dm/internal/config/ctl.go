package config

// Ctl holds dmctl's --config file. An omitted key is zero.
type Ctl struct {
	// MasterAddr lists masters' addresses, with commas. See Endpoints.
	MasterAddr string   `toml:"master-addr"`
	RPCTimeout Duration `toml:"rpc-timeout"`
	Security
}

// ReadCtl reads dmctl's --config file.
func ReadCtl(path string) (*Ctl, error) {
	c := new(Ctl)
	if err := readTOMLFile(path, c); err != nil {
		return nil, err
	}
	return c, nil
}
