asyncapi: 3.1.0
info:
  title: trueup
  version: 0.1.0
  description: >-
    What a trueup worker reads and writes. Whoever can write an input topic can cause a kill. The changelogs, the
    checkpoints, and records with a trueup-origin header are trueup's own, and are not described here.
defaultContentType: application/json

servers:
  kafka:
    host: "{broker}"
    protocol: kafka
    variables:
      broker: { default: "127.0.0.1:9092" }

channels:
  events:
    address: "{prefix}.events"
    description: The journal, keyed by job. It uses LogAppendTime and is never compacted.
    parameters:
      prefix: { $ref: "#/components/parameters/prefix" }
    messages:
      job: { $ref: "#/components/messages/job" }
      intent: { $ref: "#/components/messages/intent" }
      status: { $ref: "#/components/messages/status" }
      ack: { $ref: "#/components/messages/ack" }
      notice: { $ref: "#/components/messages/notice" }
      approval: { $ref: "#/components/messages/approval" }
      reset: { $ref: "#/components/messages/reset" }
      start: { $ref: "#/components/messages/start" }
  cluster:
    address: "{prefix}.cluster"
    description: What concerns nodes or every job. It has one partition, takes any key, and uses LogAppendTime.
    parameters:
      prefix: { $ref: "#/components/parameters/prefix" }
    messages:
      ack: { $ref: "#/components/messages/ack" }
      heartbeat: { $ref: "#/components/messages/heartbeat" }
      node: { $ref: "#/components/messages/node" }
      node_key: { $ref: "#/components/messages/node_key" }
      inventory: { $ref: "#/components/messages/inventory" }
      witnessHeartbeat: { $ref: "#/components/messages/witnessHeartbeat" }
      witnessStatus: { $ref: "#/components/messages/witnessStatus" }
      witnessInventory: { $ref: "#/components/messages/witnessInventory" }
      group: { $ref: "#/components/messages/group" }
      sync: { $ref: "#/components/messages/sync" }
      policy: { $ref: "#/components/messages/policy" }
      pause: { $ref: "#/components/messages/pause" }
      enforce: { $ref: "#/components/messages/enforce" }
      approval: { $ref: "#/components/messages/approval" }
      reset: { $ref: "#/components/messages/reset" }
      tick: { $ref: "#/components/messages/tick" }
      start: { $ref: "#/components/messages/start" }
  actions:
    address: "{prefix}.actions"
    description: Commands, keyed by job, or else by node. Read it with isolation.level=read_committed.
    parameters:
      prefix: { $ref: "#/components/parameters/prefix" }
    messages:
      command: { $ref: "#/components/messages/command" }
  findings:
    address: "{prefix}.findings"
    description: What was noticed or held back, keyed by job, or else by node. Read it with read_committed too.
    parameters:
      prefix: { $ref: "#/components/parameters/prefix" }
    messages:
      finding: { $ref: "#/components/messages/finding" }
  deadLetters:
    address: "{prefix}.dead-letters"
    description: Unreadable records, with their own key, value and headers.
    parameters:
      prefix: { $ref: "#/components/parameters/prefix" }
    messages:
      deadLetter: { $ref: "#/components/messages/deadLetter" }

operations:
  readEvents:
    action: receive
    channel: { $ref: "#/channels/events" }
  readCluster:
    action: receive
    channel: { $ref: "#/channels/cluster" }
  sendCommands:
    action: send
    channel: { $ref: "#/channels/actions" }
  sendFindings:
    action: send
    channel: { $ref: "#/channels/findings" }
  sendDeadLetters:
    action: send
    channel: { $ref: "#/channels/deadLetters" }

components:
  parameters:
    prefix: { default: trueup, description: One prefix serves one scheduler. }
  schemas:
    stage: { type: string, pattern: "^(events|cluster)-[0-9]+$", description: The shard that wrote the record. }
    outputHeaders:
      type: object
      properties:
        trueup-stage: { $ref: "#/components/schemas/stage" }
  messages:
    job:
      summary: From the scheduler, a job's whole definition.
      payload: { $ref: job.json }
    intent:
      summary: From the scheduler, its whole record of one attempt.
      payload: { $ref: intent.json }
    status:
      summary: From an executor, what is really there.
      payload: { $ref: status.json }
    ack:
      summary: The answer to a command. One for a node's probe goes to the cluster topic.
      payload: { $ref: ack.json }
    heartbeat:
      summary: From an executor, that its node is alive.
      payload: { $ref: heartbeat.json }
    node:
      summary: From the scheduler or an operator, a node's state.
      payload: { $ref: node.json }
    inventory:
      summary: From an executor, all that is on its node.
      payload: { $ref: inventory.json }
    witnessHeartbeat:
      summary: From a witness, that it has just looked and has sent every change.
      payload: { $ref: witness-heartbeat.json }
    witnessStatus:
      summary: From a witness, all that is now on its node of one task.
      payload: { $ref: witness-status.json }
    witnessInventory:
      summary: From a witness, one look at its node.
      payload: { $ref: witness-inventory.json }
    group:
      summary: From the scheduler, a job to run on each matching node.
      payload: { $ref: group.json }
    sync:
      summary: From the scheduler, that all it has decided so far is in the log.
      payload: { $ref: sync.json }
    policy:
      summary: From an operator, the whole policy.
      payload: { $ref: policy.json }
    pause:
      summary: From an operator, to withhold commands or let them go.
      payload: { $ref: pause.json }
    enforce:
      summary: From an operator, to set the level of some jobs.
      payload: { $ref: enforce.json }
    approval:
      summary: From an operator, to let held commands go or to reject them.
      payload: { $ref: approval.json }
    reset:
      summary: From an operator, to forget a wrong epoch or to take up a job that was set aside.
      payload: { $ref: reset.json }
    notice:
      summary: From a bridge, a finding of its own.
      payload: { $ref: notice.json }
    node_key:
      summary: From an operator, to add or revoke a key with which a node signs its events.
      payload: { $ref: node_key.json }
    tick:
      summary: From trueup, that time has passed.
      payload: { $ref: tick.json }
    start:
      summary: From trueup, that a worker has taken this partition over.
      payload: { $ref: start.json }
    command:
      summary: A correction, for an executor or the scheduler. Act once for each id.
      headers:
        type: object
        properties:
          trueup-stage: { $ref: "#/components/schemas/stage" }
          trueup-controls:
            type: string
            description: An offset of the cluster topic. Skip the command if a pause after it covers its job.
      payload: { $ref: command.json }
    finding:
      summary: Something that trueup noticed, or a command that it held back.
      headers: { $ref: "#/components/schemas/outputHeaders" }
      payload: { $ref: finding.json }
    deadLetter:
      summary: A record that could not be read.
      contentType: application/octet-stream
      headers:
        type: object
        properties:
          trueup-stage: { $ref: "#/components/schemas/stage" }
          trueup-topic: { type: string }
          trueup-partition: { type: string }
          trueup-offset: { type: string }
          trueup-cause: { type: string }
          trueup-truncated: { type: string, description: Its size in bytes. Only on one that was too large and was cut. }
      payload: { type: string, format: binary }
