# One upstream server. Add it with: dmctl operate-source create examples/source.yaml
source-id: mysql-01

from:
  host: 127.0.0.1
  port: 3306
  user: root
  password: ""

# true follows the upstream by GTID, which survives a switch to a replica.
enable-gtid: false
