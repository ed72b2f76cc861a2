openapi: 3.0.3
info:
  title: DM's HTTP API
  version: "1"
  description: >-
    Controls a DM cluster through any of its masters. The routes and fields under the tags sources, tasks, templates and cluster are those
    of stock DM, so its scripts work; a field that such a request has beyond them is named in a Warning header. The routes under locks and
    repairs are this project's own, and refuse a field that they do not know. No reply holds a password or a key.
security: [{}, {token: []}]
tags:
  - {name: sources, description: The upstream servers.}
  - {name: tasks, description: What is replicated. A task is created at rest and started by a call of its own.}
  - {name: templates, description: Tasks that are kept for later and do not run.}
  - {name: locks, description: Shards that are held before a DDL and the rulings that release them.}
  - {name: repairs, description: Comparing the target with its shards and mending it.}
  - {name: cluster, description: Masters and workers.}
  - {name: reference, description: This document.}

paths:
  /api/v1/sources:
    get:
      operationId: listSources
      tags: [sources]
      summary: List the sources
      parameters:
        - {name: with_status, in: query, schema: {type: boolean}, description: "Also ask the workers, and fill in status_list."}
        - {name: enable_relay, in: query, schema: {type: boolean}, description: "Only those with a relay log, or only those without."}
      responses:
        "200": {description: The sources by name., content: {application/json: {schema: {$ref: "#/components/schemas/SourceList"}}}}
        default: {$ref: "#/components/responses/Refused"}
    post:
      operationId: createSource
      tags: [sources]
      summary: Add a source
      description: The master connects to the server first. A free worker takes the source.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/CreateSource"}}}}
      responses:
        "201": {description: The source as it is stored., content: {application/json: {schema: {$ref: "#/components/schemas/Source"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/sources/{source-name}:
    parameters:
      - $ref: "#/components/parameters/SourceName"
    get:
      operationId: getSource
      tags: [sources]
      summary: Show a source
      parameters:
        - {name: with_status, in: query, schema: {type: boolean}, description: "Also ask the workers, and fill in status_list."}
      responses:
        "200": {description: The source., content: {application/json: {schema: {$ref: "#/components/schemas/Source"}}}}
        "404": {$ref: "#/components/responses/Missing"}
        default: {$ref: "#/components/responses/Refused"}
    put:
      operationId: updateSource
      tags: [sources]
      summary: "Change a source's settings"
      description: "Its tasks go on from their checkpoints. Settings that the request leaves out stay as they are, except for security."
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/UpdateSource"}}}}
      responses:
        "200": {description: The source as it is stored., content: {application/json: {schema: {$ref: "#/components/schemas/Source"}}}}
        default: {$ref: "#/components/responses/Refused"}
    delete:
      operationId: deleteSource
      tags: [sources]
      summary: Remove a source
      parameters:
        - {name: force, in: query, schema: {type: boolean}, description: First take the tasks off it. They keep their checkpoints.}
      responses:
        "204": {description: It is removed.}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/sources/{source-name}/status:
    parameters:
      - $ref: "#/components/parameters/SourceName"
    get:
      operationId: getSourceStatus
      tags: [sources]
      summary: "Ask a source's worker how it is"
      responses:
        "200": {description: "One entry, whose worker_name is empty while the source has no worker.", content: {application/json: {schema: {$ref: "#/components/schemas/SourceStatusList"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/sources/{source-name}/enable:
    parameters:
      - $ref: "#/components/parameters/SourceName"
    post:
      operationId: enableSource
      tags: [sources]
      summary: Enable a source and run its tasks
      responses:
        "200": {description: It is enabled.}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/sources/{source-name}/disable:
    parameters:
      - $ref: "#/components/parameters/SourceName"
    post:
      operationId: disableSource
      tags: [sources]
      summary: "Stop a source's tasks and disable it"
      responses:
        "200": {description: It is disabled.}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/sources/{source-name}/transfer:
    parameters:
      - $ref: "#/components/parameters/SourceName"
    post:
      operationId: transferSource
      tags: [sources]
      summary: Move a source to a free worker
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TransferSource"}}}}
      responses:
        "200": {description: The worker has it.}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/sources/{source-name}/relay/enable:
    parameters:
      - $ref: "#/components/parameters/SourceName"
    post:
      operationId: enableRelay
      tags: [sources]
      summary: "Keep a source's binlog on a worker's disk"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/EnableRelay"}}}}
      responses:
        "200": {description: The relay log is on.}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/sources/{source-name}/relay/disable:
    parameters:
      - $ref: "#/components/parameters/SourceName"
    post:
      operationId: disableRelay
      tags: [sources]
      summary: "Stop writing a source's relay log"
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/DisableRelay"}}}}
      responses:
        "200": {description: The relay log is off.}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/sources/{source-name}/relay/purge:
    parameters:
      - $ref: "#/components/parameters/SourceName"
    post:
      operationId: purgeRelay
      tags: [sources]
      summary: Delete the older files of a relay log
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/PurgeRelay"}}}}
      responses:
        "200": {description: They are deleted.}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/sources/{source-name}/schemas:
    parameters:
      - $ref: "#/components/parameters/SourceName"
    get:
      operationId: listSourceSchemas
      tags: [sources]
      summary: "List the databases on a source's server"
      responses:
        "200": {description: Their names., content: {application/json: {schema: {$ref: "#/components/schemas/Names"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/sources/{source-name}/schemas/{schema-name}:
    parameters:
      - $ref: "#/components/parameters/SourceName"
      - $ref: "#/components/parameters/SchemaName"
    get:
      operationId: listSourceTables
      tags: [sources]
      summary: List the tables of such a database
      responses:
        "200": {description: "Their names, without views.", content: {application/json: {schema: {$ref: "#/components/schemas/Names"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks:
    get:
      operationId: listTasks
      tags: [tasks]
      summary: List the tasks
      parameters:
        - {name: with_status, in: query, schema: {type: boolean}, description: "Also ask the workers, and fill in status_list."}
        - {name: stage, in: query, schema: {type: string, enum: [Stopped, Running, Finished]}, description: Only those that are at this stage on every source.}
        - {name: source_name_list, in: query, schema: {type: array, items: {type: string}}, description: Only those that read exactly these sources.}
      responses:
        "200": {description: The tasks by name., content: {application/json: {schema: {$ref: "#/components/schemas/TaskList"}}}}
        default: {$ref: "#/components/responses/Refused"}
    post:
      operationId: createTask
      tags: [tasks]
      summary: Check a task and store it without starting it
      description: An incremental task that names no position gets the present one of each source.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TaskRequest"}}}}
      responses:
        "201": {description: "The task as it is stored, and what the checks found.", content: {application/json: {schema: {$ref: "#/components/schemas/TaskOutcome"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/converters:
    post:
      operationId: convertTask
      tags: [tasks]
      summary: Turn a task file into JSON or back
      description: A Warning header names the settings of the file that the JSON cannot hold.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ConvertTask"}}}}
      responses:
        "200": {description: "Both forms, with the password masked.", content: {application/json: {schema: {$ref: "#/components/schemas/ConvertedTask"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/{task-name}:
    parameters:
      - $ref: "#/components/parameters/TaskName"
    get:
      operationId: getTask
      tags: [tasks]
      summary: Show a task
      parameters:
        - {name: with_status, in: query, schema: {type: boolean}, description: "Also ask the workers, and fill in status_list."}
      responses:
        "200": {description: The task., content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
        "404": {$ref: "#/components/responses/Missing"}
        default: {$ref: "#/components/responses/Refused"}
    put:
      operationId: updateTask
      tags: [tasks]
      summary: Change a task
      description: "It may be running, and goes on from its checkpoint. Settings of its task file that have no field here stay as they are."
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/TaskRequest"}}}}
      responses:
        "200": {description: "The task as it is stored, and what the checks found.", content: {application/json: {schema: {$ref: "#/components/schemas/TaskOutcome"}}}}
        default: {$ref: "#/components/responses/Refused"}
    delete:
      operationId: deleteTask
      tags: [tasks]
      summary: Remove a stopped task with its checkpoints and rulings
      parameters:
        - {name: force, in: query, schema: {type: boolean}, description: "Also if it is running, or if the target cannot be reached."}
      responses:
        "204": {description: It is removed. The rows that it wrote stay.}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/{task-name}/status:
    parameters:
      - $ref: "#/components/parameters/TaskName"
    get:
      operationId: getTaskStatus
      tags: [tasks]
      summary: Ask the workers how a task is
      parameters:
        - {name: source_name_list, in: query, schema: {type: array, items: {type: string}}, description: Only on these sources.}
      responses:
        "200": {description: One entry for each source., content: {application/json: {schema: {$ref: "#/components/schemas/SubtaskStatusList"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/{task-name}/start:
    parameters:
      - $ref: "#/components/parameters/TaskName"
    post:
      operationId: startTask
      tags: [tasks]
      summary: Run a task
      description: "On a running task, blocked shards are tried again."
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/StartTask"}}}}
      responses:
        "200": {description: It runs.}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/{task-name}/stop:
    parameters:
      - $ref: "#/components/parameters/TaskName"
    post:
      operationId: stopTask
      tags: [tasks]
      summary: Pause a task
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/StopTask"}}}}
      responses:
        "200": {description: "It is at rest, and keeps its place."}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/{task-name}/sources/{source-name}/migrate_targets:
    parameters:
      - $ref: "#/components/parameters/TaskName"
      - $ref: "#/components/parameters/SourceName"
    get:
      operationId: listMigrateTargets
      tags: [tasks]
      summary: List the tables that a task takes from a source and where each goes
      parameters:
        - {name: schema_pattern, in: query, schema: {type: string}, description: A regular expression for the upstream database.}
        - {name: table_pattern, in: query, schema: {type: string}, description: A regular expression for the upstream table.}
      responses:
        "200": {description: The tables that the source has now., content: {application/json: {schema: {$ref: "#/components/schemas/MigrateTargetList"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/{task-name}/sources/{source-name}/schemas:
    parameters:
      - $ref: "#/components/parameters/TaskName"
      - $ref: "#/components/parameters/SourceName"
    get:
      operationId: listTrackedSchemas
      tags: [tasks]
      summary: List the databases whose tables a task tracks
      responses:
        "200": {description: Their names., content: {application/json: {schema: {$ref: "#/components/schemas/Names"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/{task-name}/sources/{source-name}/schemas/{schema-name}:
    parameters:
      - $ref: "#/components/parameters/TaskName"
      - $ref: "#/components/parameters/SourceName"
      - $ref: "#/components/parameters/SchemaName"
    get:
      operationId: listTrackedTables
      tags: [tasks]
      summary: List the tracked tables of a database
      responses:
        "200": {description: Their names., content: {application/json: {schema: {$ref: "#/components/schemas/Names"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/{task-name}/sources/{source-name}/schemas/{schema-name}/{table-name}:
    parameters:
      - $ref: "#/components/parameters/TaskName"
      - $ref: "#/components/parameters/SourceName"
      - $ref: "#/components/parameters/SchemaName"
      - $ref: "#/components/parameters/TableName"
    get:
      operationId: getTableStructure
      tags: [tasks]
      summary: "Show the schema by which a table's rows are read"
      responses:
        "200": {description: The schema., content: {application/json: {schema: {$ref: "#/components/schemas/TableStructure"}}}}
        default: {$ref: "#/components/responses/Refused"}
    put:
      operationId: setTableStructure
      tags: [tasks]
      summary: Replace that schema
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SetTableStructure"}}}}
      responses:
        "200": {description: It is replaced.}
        default: {$ref: "#/components/responses/Refused"}
    delete:
      operationId: deleteTableStructure
      tags: [tasks]
      summary: "Forget that schema in favour of the target's"
      responses:
        "204": {description: It is forgotten.}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/templates:
    get:
      operationId: listTemplates
      tags: [templates]
      summary: List the templates
      responses:
        "200": {description: The templates by name., content: {application/json: {schema: {$ref: "#/components/schemas/TaskList"}}}}
        default: {$ref: "#/components/responses/Refused"}
    post:
      operationId: createTemplate
      tags: [templates]
      summary: Keep a task as a template
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
      responses:
        "201": {description: The template., content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/templates/import:
    post:
      operationId: importTemplates
      tags: [templates]
      summary: Keep every task of the cluster as a template
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ImportTemplates"}}}}
      responses:
        "202": {description: Which were kept and which were not., content: {application/json: {schema: {$ref: "#/components/schemas/ImportedTemplates"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/templates/{task-name}:
    parameters:
      - $ref: "#/components/parameters/TaskName"
    get:
      operationId: getTemplate
      tags: [templates]
      summary: Show a template
      responses:
        "200": {description: The template., content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
        default: {$ref: "#/components/responses/Refused"}
    put:
      operationId: updateTemplate
      tags: [templates]
      summary: Replace a template
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
      responses:
        "200": {description: The template., content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}}
        default: {$ref: "#/components/responses/Refused"}
    delete:
      operationId: deleteTemplate
      tags: [templates]
      summary: Remove a template
      responses:
        "204": {description: It is removed.}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/locks:
    get:
      operationId: listLocks
      tags: [locks]
      summary: List the locks that hold a shard or whose shards differ from the target
      parameters:
        - {name: task, in: query, schema: {type: string}, description: "Only this task's."}
      responses:
        "200": {description: The locks by ID. Each group names a few of its shards., content: {application/json: {schema: {$ref: "#/components/schemas/LockList"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/locks/{lock-id}:
    parameters:
      - $ref: "#/components/parameters/LockID"
    get:
      operationId: getLock
      tags: [locks]
      summary: "Show a lock's shards by schema and the ways out"
      parameters:
        - {name: match, in: query, schema: {type: string}, description: Only the shards whose names contain this.}
      responses:
        "200": {description: The lock. Each group names all its shards., content: {application/json: {schema: {$ref: "#/components/schemas/Lock"}}}}
        "404": {$ref: "#/components/responses/Missing"}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/locks/{lock-id}/explain:
    parameters:
      - $ref: "#/components/parameters/LockID"
    get:
      operationId: explainLock
      tags: [locks]
      summary: Say in words why shards are held
      responses:
        "200": {description: What dmctl prints., content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/locks/{lock-id}/unlock:
    parameters:
      - $ref: "#/components/parameters/LockID"
    post:
      operationId: unlockLock
      tags: [locks]
      summary: Rule on a held DDL or try the ruling
      description: The request of a way out that the lock lists can be sent as it is.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Unlock"}}}}
      responses:
        "200": {description: "What was done, or would be.", content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/rulings:
    get:
      operationId: listRulings
      tags: [locks]
      summary: List who ruled what and when
      parameters:
        - {name: task, in: query, schema: {type: string}, description: "Only on this task's locks."}
        - {name: lock, in: query, schema: {type: string}, description: Only on this lock.}
      responses:
        "200": {description: "The last 50 of each lock, oldest first.", content: {application/json: {schema: {$ref: "#/components/schemas/RulingList"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/{task-name}/check-ddl:
    parameters:
      - $ref: "#/components/parameters/TaskName"
    post:
      operationId: checkDDL
      tags: [locks]
      summary: Say whether a DDL would flow before it is run upstream
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/CheckDDL"}}}}
      responses:
        "200": {description: A verdict for each shard that it names., content: {application/json: {schema: {$ref: "#/components/schemas/DDLVerdictList"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/{task-name}/verify:
    parameters:
      - $ref: "#/components/parameters/TaskName"
    post:
      operationId: verifyTask
      tags: [repairs]
      summary: Compare target tables with the union of their shards
      description: The reply comes when every table has been read.
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Verify"}}}}
      responses:
        "200": {description: The verdicts. A difference is a finding and not a failure., content: {application/json: {schema: {$ref: "#/components/schemas/Verification"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/tasks/{task-name}/resync:
    parameters:
      - $ref: "#/components/parameters/TaskName"
    post:
      operationId: resyncTask
      tags: [repairs]
      summary: Make target tables equal to their shards while the task runs
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Resync"}}}}
      responses:
        "200": {description: "What was done, is under way, or would be done.", content: {application/json: {schema: {$ref: "#/components/schemas/Resynced"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/cluster/info:
    get:
      operationId: getClusterInfo
      tags: [cluster]
      summary: "Show the cluster's ID and recorded topology"
      responses:
        "200": {description: Both., content: {application/json: {schema: {$ref: "#/components/schemas/ClusterInfo"}}}}
        default: {$ref: "#/components/responses/Refused"}
    put:
      operationId: setClusterTopology
      tags: [cluster]
      summary: Record where the programs are deployed
      description: This is a note for deployment tools. The cluster does not act on it.
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Topology"}}}}
      responses:
        "200": {description: The ID and the new topology., content: {application/json: {schema: {$ref: "#/components/schemas/ClusterInfo"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/cluster/masters:
    get:
      operationId: listMasters
      tags: [cluster]
      summary: List the masters
      responses:
        "200": {description: The masters by name., content: {application/json: {schema: {$ref: "#/components/schemas/MasterList"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/cluster/masters/{master-name}:
    parameters:
      - $ref: "#/components/parameters/MasterName"
    delete:
      operationId: removeMaster
      tags: [cluster]
      summary: Take a master out of the cluster
      responses:
        "204": {description: It is no longer a member.}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/cluster/workers:
    get:
      operationId: listWorkers
      tags: [cluster]
      summary: List the workers
      responses:
        "200": {description: The workers by name., content: {application/json: {schema: {$ref: "#/components/schemas/WorkerList"}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/cluster/workers/{worker-name}:
    parameters:
      - $ref: "#/components/parameters/WorkerName"
    delete:
      operationId: removeWorker
      tags: [cluster]
      summary: Forget a worker that is offline
      responses:
        "204": {description: It is forgotten.}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/dm.json:
    get:
      operationId: getSpec
      tags: [reference]
      summary: This document as JSON
      responses:
        "200": {description: OpenAPI 3.0., content: {application/json: {schema: {type: object}}}}
        default: {$ref: "#/components/responses/Refused"}
  /api/v1/docs:
    get:
      operationId: getDocs
      tags: [reference]
      summary: This document as a page
      responses:
        "200": {description: It loads nothing from elsewhere., content: {text/html: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Refused"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Asked for if the master has --http-token-path.}

  responses:
    Refused:
      description: >-
        400 for a request that is wrong or cannot be carried out, 401 without the token, 403 from another site or under a foreign host
        name, 413 for a body over 4 MiB, and 503 while no master leads.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Missing:
      description: Nothing has that name.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  parameters:
    SourceName: {name: source-name, in: path, required: true, schema: {type: string}}
    TaskName: {name: task-name, in: path, required: true, schema: {type: string}}
    SchemaName: {name: schema-name, in: path, required: true, schema: {type: string}}
    TableName: {name: table-name, in: path, required: true, schema: {type: string}}
    LockID: {name: lock-id, in: path, required: true, schema: {type: string}, description: "task-`database`.`table` of the target, percent-encoded."}
    MasterName: {name: master-name, in: path, required: true, schema: {type: string}}
    WorkerName: {name: worker-name, in: path, required: true, schema: {type: string}}

  schemas:
    Error:
      type: object
      required: [error_code, error_msg]
      properties:
        error_code: {type: integer}
        error_msg: {type: string, description: "The cause and its remedy, as dmctl gives them."}
    Names: {type: array, items: {type: string}}
    Security:
      type: object
      description: "TLS towards a database, in PEM. Replies leave the contents empty, and a change that leaves all three empty keeps them."
      required: [ssl_ca_content, ssl_cert_content, ssl_key_content]
      properties:
        ssl_ca_content: {type: string}
        ssl_cert_content: {type: string}
        ssl_key_content: {type: string, format: password}
        cert_allowed_cn: {type: array, items: {type: string}, description: "The common names that the server's certificate may have."}
    Source:
      type: object
      description: An upstream MySQL or MariaDB server.
      required: [source_name, host, port, user, enable, enable_gtid]
      properties:
        source_name: {type: string, minLength: 1}
        host: {type: string}
        port: {type: integer, minimum: 1, maximum: 65535}
        user: {type: string}
        password: {type: string, format: password, description: "Replies have ******. In a change, that or no password keeps the stored one."}
        enable: {type: boolean, description: No task runs on a source that is not enabled.}
        enable_gtid: {type: boolean, description: "Resume by GTID, which survives a failover upstream."}
        flavor: {type: string, description: mysql or mariadb. The master finds it out.}
        security: {$ref: "#/components/schemas/Security"}
        purge: {$ref: "#/components/schemas/Purge"}
        relay_config: {$ref: "#/components/schemas/RelayConfig"}
        task_name_list: {type: array, items: {type: string}, description: In replies with status.}
        status_list: {type: array, items: {$ref: "#/components/schemas/SourceStatus"}, description: In replies with status.}
    Purge:
      type: object
      description: When old relay files are deleted.
      properties:
        interval: {type: integer, format: int64, description: Seconds between two looks.}
        expires: {type: integer, format: int64, description: "Hours after which a file goes, or 0 for never."}
        remain_space: {type: integer, format: int64, description: GiB to keep free on the disk.}
    RelayConfig:
      type: object
      properties:
        enable_relay: {type: boolean}
        relay_binlog_name: {type: string, description: The upstream file to begin with.}
        relay_binlog_gtid: {type: string, description: The GTID set to begin after.}
        relay_dir: {type: string, description: "The folder on the worker's disk."}
    SourceStatus:
      type: object
      required: [source_name, worker_name]
      properties:
        source_name: {type: string}
        worker_name: {type: string}
        error_msg: {type: string}
        relay_status: {$ref: "#/components/schemas/RelayStatus"}
    RelayStatus:
      type: object
      required: [stage, master_binlog, master_binlog_gtid, relay_binlog_gtid, relay_catch_up_master, relay_dir]
      properties:
        stage: {type: string}
        master_binlog: {type: string, description: "The end of the upstream's binlog."}
        master_binlog_gtid: {type: string}
        relay_binlog_gtid: {type: string, description: How far the relay log has come.}
        relay_catch_up_master: {type: boolean}
        relay_dir: {type: string, description: The subfolder that is being written.}
    SourceList:
      type: object
      required: [total, data]
      properties:
        total: {type: integer}
        data: {type: array, items: {$ref: "#/components/schemas/Source"}}
    SourceStatusList:
      type: object
      required: [total, data]
      properties:
        total: {type: integer}
        data: {type: array, items: {$ref: "#/components/schemas/SourceStatus"}}
    CreateSource:
      type: object
      required: [source]
      properties:
        source: {$ref: "#/components/schemas/Source"}
        worker_name: {type: string, description: The free worker that is to take it.}
    UpdateSource:
      type: object
      required: [source]
      properties:
        source: {$ref: "#/components/schemas/Source"}
    TransferSource:
      type: object
      required: [worker_name]
      properties:
        worker_name: {type: string, minLength: 1}
    EnableRelay:
      type: object
      properties:
        worker_name_list: {type: array, items: {type: string}, description: "Without any, the source's own worker."}
        relay_binlog_name: {type: string, description: The upstream file to begin with.}
        relay_binlog_gtid: {type: string, description: The GTID set to begin after.}
        relay_dir: {type: string, description: "The folder on the worker's disk."}
    DisableRelay:
      type: object
      properties:
        worker_name_list: {type: array, items: {type: string}, description: "Without any, the source's own worker."}
    PurgeRelay:
      type: object
      required: [relay_binlog_name]
      properties:
        relay_binlog_name: {type: string, minLength: 1, description: The files before this one go.}
        relay_dir: {type: string, description: "The subfolder that it is in, if not the latest."}
    Task:
      type: object
      required: [name, task_mode, enhance_online_schema_change, on_duplicate, target_config, source_config, table_migrate_rule]
      properties:
        name: {type: string, minLength: 1}
        task_mode: {type: string, enum: [all, full, incremental], description: "Copy and then follow the binlog, only copy, or only follow."}
        shard_mode: {type: string, enum: [optimistic, pessimistic], description: Set where shards are merged and their DDL has to be coordinated.}
        strict_optimistic_shard_mode: {type: boolean, description: Pause every shard while one is held.}
        meta_schema: {type: string, description: "The target's database for checkpoints. The default is dm_meta."}
        enhance_online_schema_change: {type: boolean, description: Follow gh-ost and pt-online-schema-change.}
        on_duplicate: {type: string, enum: [replace, error, ignore], description: What the copy does with a key that the target has already.}
        ignore_checking_items: {type: array, items: {type: string}, description: Checks to leave out.}
        target_config: {$ref: "#/components/schemas/Target"}
        source_config: {$ref: "#/components/schemas/TaskSources"}
        table_migrate_rule: {type: array, items: {$ref: "#/components/schemas/TableRule"}, description: Which tables go where. A source without a rule gives all its tables.}
        binlog_filter_rule: {type: object, additionalProperties: {$ref: "#/components/schemas/EventFilter"}, description: "Filters by name, for the table rules to refer to."}
        status_list: {type: array, items: {$ref: "#/components/schemas/SubtaskStatus"}, description: In replies with status.}
    Target:
      type: object
      description: The TiDB or MySQL server that is written to.
      required: [host, port, user, password]
      properties:
        host: {type: string}
        port: {type: integer, minimum: 1, maximum: 65535}
        user: {type: string}
        password: {type: string, format: password, description: "Replies have ******. In a request that stands for the stored password: the task's, or at its creation that of the template of its name."}
        security: {$ref: "#/components/schemas/Security"}
    TaskSources:
      type: object
      required: [source_conf]
      properties:
        source_conf: {type: array, items: {$ref: "#/components/schemas/TaskSource"}}
        full_migrate_conf: {$ref: "#/components/schemas/CopySettings"}
        incr_migrate_conf: {$ref: "#/components/schemas/StreamSettings"}
    TaskSource:
      type: object
      description: "A source, and where an incremental task begins in its binlog."
      required: [source_name]
      properties:
        source_name: {type: string, minLength: 1}
        binlog_name: {type: string}
        binlog_pos: {type: integer, format: int64, minimum: 0, maximum: 4294967295}
        binlog_gtid: {type: string}
    CopySettings:
      type: object
      properties:
        export_threads: {type: integer, description: Readers on each source.}
        import_threads: {type: integer, description: Writers for each source.}
        data_dir: {type: string, description: "A stock worker's dump folder."}
        consistency: {type: string, description: "No effect: a copy is always consistent with the binlog."}
        import_mode: {type: string, enum: [logical, physical], description: A physical import is copied logically.}
        on_duplicate_logical: {type: string, enum: [replace, error, ignore], description: Wins over on_duplicate.}
        on_duplicate_physical: {type: string, enum: [none, manual], description: "Tunes physical import, and has no effect."}
        sorting_dir: {type: string, description: "Tunes physical import, and has no effect."}
        disk_quota: {type: string, description: "Tunes physical import, and has no effect."}
        checksum: {type: string, enum: [required, optional, "off"], description: "Tunes physical import, and has no effect."}
        analyze: {type: string, enum: [required, optional, "off"], description: "Tunes physical import, and has no effect."}
        range_concurrency: {type: integer, description: "Tunes physical import, and has no effect."}
        compress-kv-pairs: {type: string, description: "Tunes physical import, and has no effect."}
        pd_addr: {type: string, description: "Tunes physical import, and has no effect."}
    StreamSettings:
      type: object
      properties:
        repl_threads: {type: integer, description: Writers for each source.}
        repl_batch: {type: integer, description: Rows in a transaction.}
    TableRule:
      type: object
      required: [source]
      properties:
        source: {$ref: "#/components/schemas/TableRuleSource"}
        target: {$ref: "#/components/schemas/TableRuleTarget"}
        binlog_filter_rule: {type: array, items: {type: string}, description: The filters for these tables.}
    TableRuleSource:
      type: object
      description: "Names, or patterns with a final *."
      required: [source_name, schema, table]
      properties:
        source_name: {type: string}
        schema: {type: string}
        table: {type: string, description: Empty for the whole database.}
    TableRuleTarget:
      type: object
      description: "Without it, tables keep their names."
      properties:
        schema: {type: string}
        table: {type: string}
    EventFilter:
      type: object
      properties:
        ignore_event: {type: array, items: {type: string}, description: "Kinds of event, such as delete or drop table."}
        ignore_sql: {type: array, items: {type: string}, description: Regular expressions for statements.}
    SubtaskStatus:
      type: object
      description: A task on one source.
      required: [name, source_name, worker_name, stage, unit, unresolved_ddl_lock_id, held_shards, diverged_tables, copies, warnings]
      properties:
        name: {type: string}
        source_name: {type: string}
        worker_name: {type: string}
        stage: {type: string, description: "Running, Stopped, Finished, Paused after an error, or a passing one such as Resuming. Empty while the worker does not answer."}
        unit: {type: string, description: "Load during the first copy, then Sync."}
        unresolved_ddl_lock_id: {type: string}
        error_msg: {type: string}
        dump_status: {$ref: "#/components/schemas/DumpStatus"}
        load_status: {$ref: "#/components/schemas/LoadStatus"}
        sync_status: {$ref: "#/components/schemas/SyncStatus"}
        retrying: {type: string, description: "The last error, while the task keeps trying."}
        held_shards: {type: array, items: {$ref: "#/components/schemas/HeldShard"}, description: The shards whose rows do not flow.}
        diverged_tables: {type: array, items: {$ref: "#/components/schemas/DivergedTable"}, description: The tables whose rows flow but may differ.}
        copies: {type: array, items: {$ref: "#/components/schemas/TableCopy"}}
        warnings: {type: array, items: {type: string}}
    DumpStatus:
      type: object
      description: Only a stock worker dumps.
      required: [total_tables, completed_tables, finished_bytes, finished_rows, estimate_total_rows]
      properties:
        total_tables: {type: integer, format: int64}
        completed_tables: {type: number, format: double}
        finished_bytes: {type: number, format: double}
        finished_rows: {type: number, format: double}
        estimate_total_rows: {type: number, format: double}
    LoadStatus:
      type: object
      required: [finished_bytes, total_bytes, progress, meta_binlog, meta_binlog_gtid]
      properties:
        finished_bytes: {type: integer, format: int64}
        total_bytes: {type: integer, format: int64, description: An estimate.}
        progress: {type: string}
        meta_binlog: {type: string}
        meta_binlog_gtid: {type: string}
    SyncStatus:
      type: object
      required: [synced, seconds_behind_master, total_events, total_tps, recent_tps, master_binlog, master_binlog_gtid, syncer_binlog, syncer_binlog_gtid, binlog_type, blocking_ddls, unresolved_groups]
      properties:
        synced: {type: boolean, description: "All of the binlog is applied, and nothing is held, retried, being copied or known to differ."}
        seconds_behind_master: {type: integer, format: int64}
        total_events: {type: integer, format: int64}
        total_tps: {type: integer, format: int64}
        recent_tps: {type: integer, format: int64}
        master_binlog: {type: string, description: "The end of the upstream's binlog."}
        master_binlog_gtid: {type: string}
        syncer_binlog: {type: string, description: How far it is applied.}
        syncer_binlog_gtid: {type: string}
        binlog_type: {type: string}
        blocking_ddls: {type: array, items: {type: string}}
        unresolved_groups: {type: array, items: {$ref: "#/components/schemas/ShardingGroup"}, description: Only a stock worker has any.}
    ShardingGroup:
      type: object
      required: [target, ddl_list, first_location, synced, unsynced]
      properties:
        target: {type: string}
        ddl_list: {type: array, items: {type: string}}
        first_location: {type: string}
        synced: {type: array, items: {type: string}}
        unsynced: {type: array, items: {type: string}}
    HeldShard:
      type: object
      required: [shard, lock_id, stage, since, position, ddls, reason, commands]
      properties:
        shard: {type: string}
        lock_id: {type: string, description: Empty if the worker has stopped the shard.}
        stage: {type: string}
        since: {type: string, description: RFC 3339.}
        position: {type: string}
        ddls: {type: array, items: {type: string}}
        reason: {type: string, description: Given for the first 20 shards in each state.}
        commands: {type: array, items: {type: string}, description: The dmctl commands that end the wait.}
    DivergedTable:
      type: object
      required: [schema, table, target, since, reason, commands]
      properties:
        schema: {type: string}
        table: {type: string}
        target: {type: string}
        since: {type: string, description: RFC 3339.}
        reason: {type: string}
        commands: {type: array, items: {type: string}}
    TableCopy:
      type: object
      description: A first copy or a resync of one target table.
      required: [target, reason, state, rows, estimated_rows, eta, error]
      properties:
        target: {type: string}
        reason: {type: string}
        state: {type: string, description: "waiting, copying, held, failing or finished."}
        rows: {type: integer, format: int64}
        estimated_rows: {type: integer, format: int64}
        eta: {type: string}
        error: {type: string}
    TaskList:
      type: object
      required: [total, data]
      properties:
        total: {type: integer}
        data: {type: array, items: {$ref: "#/components/schemas/Task"}}
    SubtaskStatusList:
      type: object
      required: [total, data]
      properties:
        total: {type: integer}
        data: {type: array, items: {$ref: "#/components/schemas/SubtaskStatus"}}
    TaskRequest:
      type: object
      required: [task]
      properties:
        task: {$ref: "#/components/schemas/Task"}
    TaskOutcome:
      type: object
      required: [task, check_result]
      properties:
        task: {$ref: "#/components/schemas/Task"}
        check_result: {type: string}
    StartTask:
      type: object
      properties:
        source_name_list: {type: array, items: {type: string}, description: "Without any, every source of the task."}
        remove_meta: {type: boolean, description: "First forget the checkpoints and rulings of the whole task, which has to be stopped."}
        start_time: {type: string, description: "Follow the binlog from this time, written as 2006-01-02 15:04:05 in the upstream's zone."}
        safe_mode_time_duration: {type: string, description: "No effect: no row is applied twice."}
    StopTask:
      type: object
      properties:
        source_name_list: {type: array, items: {type: string}, description: "Without any, every source of the task."}
        timeout_duration: {type: string, description: "No effect: a task can stop within a transaction and lose nothing."}
    ConvertTask:
      type: object
      description: One of the two.
      properties:
        task: {$ref: "#/components/schemas/Task"}
        task_config_file: {type: string, description: "A task file's text."}
    ConvertedTask:
      type: object
      required: [task, task_config_file]
      properties:
        task: {$ref: "#/components/schemas/Task"}
        task_config_file: {type: string}
    MigrateTarget:
      type: object
      required: [source_schema, source_table, target_schema, target_table]
      properties:
        source_schema: {type: string}
        source_table: {type: string}
        target_schema: {type: string}
        target_table: {type: string}
    MigrateTargetList:
      type: object
      required: [total, data]
      properties:
        total: {type: integer}
        data: {type: array, items: {$ref: "#/components/schemas/MigrateTarget"}}
    TableStructure:
      type: object
      required: [schema_name, table_name, schema_create_sql]
      properties:
        schema_name: {type: string}
        table_name: {type: string}
        schema_create_sql: {type: string}
    SetTableStructure:
      type: object
      required: [sql_content]
      properties:
        sql_content: {type: string, description: A CREATE TABLE statement.}
        flush: {type: boolean, description: Store it in the checkpoint. The default is true.}
        sync: {type: boolean, description: Tell the lock as well. The default is true.}
    ImportTemplates:
      type: object
      properties:
        overwrite: {type: boolean, description: Replace templates of the same names.}
    ImportedTemplates:
      type: object
      required: [success_task_list, failed_task_list]
      properties:
        success_task_list: {type: array, items: {type: string}}
        failed_task_list: {type: array, items: {$ref: "#/components/schemas/FailedImport"}}
    FailedImport:
      type: object
      required: [task_name, error_msg]
      properties:
        task_name: {type: string}
        error_msg: {type: string}
    Lock:
      type: object
      description: The shards of one target table.
      required: [id, task, mode, target, shard_count, held_count, group_count, groups, running]
      properties:
        id: {type: string}
        task: {type: string}
        mode: {type: string}
        target: {type: string}
        shard_count: {type: integer}
        held_count: {type: integer}
        group_count: {type: integer}
        groups: {type: array, items: {$ref: "#/components/schemas/SchemaGroup"}, description: "At most eight, held ones first. match finds the shards of the others."}
        running: {type: array, items: {type: string}, description: DDL that is under way on the target.}
        force: {$ref: "#/components/schemas/WayOut"}
        fault: {type: string, description: "Why the lock decides nothing, if it has failed."}
    LockList:
      type: object
      required: [total, data]
      properties:
        total: {type: integer}
        data: {type: array, items: {$ref: "#/components/schemas/Lock"}}
    SchemaGroup:
      type: object
      description: "Shards that have one schema, and stand before the same DDL or none."
      required: [shard_count, shards, stage, ddls, waiting_for, refusal, differences, ways]
      properties:
        shard_count: {type: integer}
        shards: {type: array, items: {$ref: "#/components/schemas/GroupShard"}, description: Those that have waited longest come first.}
        stage: {type: string, description: Empty unless they are held.}
        ddls: {type: array, items: {type: string}}
        waiting_for: {type: string}
        refusal: {type: string, description: "The target's error, if it has refused the DDL."}
        differences: {type: array, items: {$ref: "#/components/schemas/Difference"}}
        ways: {type: array, items: {$ref: "#/components/schemas/WayOut"}, description: "Skip and exec, as rulings on the first shard."}
    GroupShard:
      type: object
      required: [shard, since, position]
      properties:
        shard: {type: string}
        since: {type: string, description: "RFC 3339, if it is held."}
        position: {type: string}
    Difference:
      type: object
      required: [subject, shard, target, kind]
      properties:
        subject: {type: string}
        shard: {type: string}
        target: {type: string}
        kind: {type: string, description: conflict is about the schema after the held DDL; waived and served are about the present one.}
    WayOut:
      type: object
      description: "An unlock, and what it would do now."
      required: [request, command, obstacle, released, target_ddls, risks]
      properties:
        request: {$ref: "#/components/schemas/Unlock"}
        command: {type: string, description: The same for dmctl.}
        obstacle: {type: string, description: Why it would be refused. Empty if it would not.}
        released: {type: integer}
        target_ddls: {type: array, items: {type: string}}
        risks: {type: array, items: {type: string}}
    Unlock:
      type: object
      description: "Name one held shard, or set force_remove."
      additionalProperties: false
      required: [action]
      properties:
        action: {type: string, enum: [skip, exec], description: "Leave the target as it is, or run the held DDL on it."}
        source_name: {type: string}
        schema: {type: string}
        table: {type: string}
        at: {type: string, description: "Rule only on the DDL at this file:offset."}
        force_remove: {type: boolean, description: Rule on every held shard.}
        dry_run: {type: boolean, description: "Say what would happen, and change nothing."}
    Explanation:
      type: object
      required: [text]
      properties:
        text: {type: string}
    Ruling:
      type: object
      required: [lock_id, time, operator, action, shard_count, shards, ddls, outcome]
      properties:
        lock_id: {type: string}
        time: {type: string, description: RFC 3339.}
        operator: {type: string}
        action: {type: string}
        shard_count: {type: integer}
        shards: {type: array, items: {type: string}, description: The first 20.}
        ddls: {type: array, items: {type: string}}
        outcome: {type: string}
    RulingList:
      type: object
      required: [total, data]
      properties:
        total: {type: integer}
        data: {type: array, items: {$ref: "#/components/schemas/Ruling"}}
    CheckDDL:
      type: object
      additionalProperties: false
      required: [sql]
      properties:
        sql: {type: string, minLength: 1}
        source_name_list: {type: array, items: {type: string}, description: "Without any, every source of the task."}
    DDLVerdict:
      type: object
      required: [shard, lock_id, verdict, reason, target_ddls]
      properties:
        shard: {type: string}
        lock_id: {type: string}
        verdict: {type: string}
        reason: {type: string}
        target_ddls: {type: array, items: {type: string}}
    DDLVerdictList:
      type: object
      required: [total, data]
      properties:
        total: {type: integer}
        data: {type: array, items: {$ref: "#/components/schemas/DDLVerdict"}}
    TargetTable:
      type: object
      description: "A table of the target. Without it, all that the task writes."
      additionalProperties: false
      required: [schema, table]
      properties:
        schema: {type: string, minLength: 1}
        table: {type: string, minLength: 1}
    Verify:
      type: object
      additionalProperties: false
      properties:
        target: {$ref: "#/components/schemas/TargetTable"}
        source_name_list: {type: array, items: {type: string}, description: Only the tables that these sources feed.}
    Verification:
      type: object
      required: [equal, text, tables]
      properties:
        equal: {type: boolean}
        text: {type: string}
        tables: {type: array, items: {$ref: "#/components/schemas/TableVerdict"}}
    TableVerdict:
      type: object
      required: [target, equal, rows, missing, changed, extra, differences]
      properties:
        target: {type: string}
        equal: {type: boolean}
        rows: {type: integer, format: int64}
        missing: {type: integer, format: int64}
        changed: {type: integer, format: int64}
        extra: {type: integer, format: int64}
        differences: {type: array, items: {type: string}, description: Some of the rows that differ.}
    Resync:
      type: object
      additionalProperties: false
      properties:
        target: {$ref: "#/components/schemas/TargetTable"}
        delete_extra: {type: boolean, description: Also delete the rows that no shard has.}
        keep_retired: {type: boolean, description: "With delete_extra, spare the rows of dropped and truncated shards."}
        dry_run: {type: boolean, description: Only say what would change.}
        wait: {type: boolean, description: "Reply when the tables are done, and not when they have begun."}
    Resynced:
      type: object
      required: [text, tables]
      properties:
        text: {type: string}
        tables: {type: array, items: {$ref: "#/components/schemas/TableResync"}}
    TableResync:
      type: object
      required: [target, inserted, updated, deleted, extra]
      properties:
        target: {type: string}
        inserted: {type: integer, format: int64}
        updated: {type: integer, format: int64}
        deleted: {type: integer, format: int64}
        extra: {type: integer, format: int64, description: "Rows that no shard has, and that stay."}
    ClusterInfo:
      type: object
      required: [cluster_id]
      properties:
        cluster_id: {type: integer, format: uint64}
        topology: {$ref: "#/components/schemas/Topology"}
    Topology:
      type: object
      properties:
        master_topology_list: {type: array, items: {$ref: "#/components/schemas/NamedAddress"}}
        worker_topology_list: {type: array, items: {$ref: "#/components/schemas/NamedAddress"}}
        grafana_topology: {$ref: "#/components/schemas/Address"}
        prometheus_topology: {$ref: "#/components/schemas/Address"}
        alert_manager_topology: {$ref: "#/components/schemas/Address"}
    NamedAddress:
      type: object
      required: [name, host, port]
      properties:
        name: {type: string}
        host: {type: string}
        port: {type: integer}
    Address:
      type: object
      required: [host, port]
      properties:
        host: {type: string}
        port: {type: integer}
    Master:
      type: object
      required: [name, addr, alive, leader]
      properties:
        name: {type: string}
        addr: {type: string, description: Its peer URL.}
        alive: {type: boolean}
        leader: {type: boolean}
    MasterList:
      type: object
      required: [total, data]
      properties:
        total: {type: integer}
        data: {type: array, items: {$ref: "#/components/schemas/Master"}}
    Worker:
      type: object
      required: [name, addr, bound_stage, bound_source_name]
      properties:
        name: {type: string}
        addr: {type: string}
        bound_stage: {type: string, description: "offline, free, bound or relay."}
        bound_source_name: {type: string}
    WorkerList:
      type: object
      required: [total, data]
      properties:
        total: {type: integer}
        data: {type: array, items: {$ref: "#/components/schemas/Worker"}}
