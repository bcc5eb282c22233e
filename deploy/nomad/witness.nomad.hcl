# nomad job run deploy/nomad/witness.nomad.hcl. See docs/guides/witness.md.

variable "program" {
  description = "Where trueup is installed on each client."
  default     = "/opt/trueup/bin/trueup"
}

variable "apply" {
  description = "Obey kills."
  type        = bool
  default     = false
}

job "trueup-witness" {
  type      = "system"
  node_pool = "all"

  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }

  group "witness" {
    restart {
      attempts = 10
      interval = "5m"
      delay    = "10s"
      mode     = "delay"
    }

    task "witness" {
      # The other drivers hide the node's processes.
      driver = "raw_exec"

      config {
        # The first two capabilities let it read other users' environments and open files.
        command = "setpriv"
        args = concat(
          ["--no-new-privs", "--bounding-set=-all,+dac_read_search,+sys_ptrace${var.apply ? ",+kill" : ""}"],
          [var.program, "witness", "nomad", "--node", "$${node.unique.name}/$${node.unique.id}"],
          var.apply ? ["--apply"] : [],
        )
      }

      env {
        TRUEUP_KAFKA_CONFIG = "/etc/trueup/kafka.properties"
        TRUEUP_NODE_KEY     = "/etc/trueup/node.key"
        TRUEUP_LOG_FORMAT   = "json"
      }

      resources {
        cpu    = 50
        memory = 200
      }
    }
  }
}
