package harness

import (
	"fmt"
	"strings"
)

func (db *DB) mariaDB() bool { return strings.Contains(db.Value("SELECT VERSION()"), "MariaDB") }

// Follow makes the server a replica, by GTID, of another that has all its transactions.
func (db *DB) Follow(primary *DB) {
	db.t.Helper()
	db.Spoil()
	primary.Spoil()
	change := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %d, SOURCE_USER = 'root', SOURCE_AUTO_POSITION = 1"
	if db.mariaDB() {
		change = "CHANGE MASTER TO MASTER_HOST = '%s', MASTER_PORT = %d, MASTER_USER = 'root', MASTER_USE_GTID = slave_pos"
	}
	db.Exec(fmt.Sprintf(change, primary.Server.Host, primary.Server.Port), "START REPLICA")
}

// Detach waits until a replica has all that its primary has, and ends the replication.
func (db *DB) Detach(primary *DB) {
	db.t.Helper()
	// Started again, it does not wait to reconnect.
	db.Exec("STOP REPLICA", "START REPLICA")
	wait := "SELECT WAIT_FOR_EXECUTED_GTID_SET(?, ?)"
	if db.mariaDB() {
		wait = "SELECT MASTER_GTID_WAIT(?, ?)"
	}
	if db.Value(wait, primary.Position().GTID, Patience.Seconds()) != "0" {
		status, _ := db.Query("SHOW REPLICA STATUS")
		db.t.Fatalf("the replica does not catch up: %q", status)
	}
	db.Exec("STOP REPLICA", "RESET REPLICA ALL")
}
