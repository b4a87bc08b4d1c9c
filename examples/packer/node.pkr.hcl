# Makes a node's image from a stock Debian or Ubuntu one. The null source provisions a machine that is already
# running; to make an image, put your cloud's source in its place and keep the build as it is.

variable "deb" {
  type        = string
  description = "The .deb from 'npm run package'"
}

variable "kubernetes_version" {
  type        = string
  description = "Such as 1.34.3"
}

variable "mirror" {
  type        = string
  default     = ""
  description = "A URL to download from, in place of the upstream hosts"
}

variable "role" {
  type        = string
  default     = "worker"
  description = "Whose container images to pull"

  validation {
    condition     = contains(["worker", "control-plane"], var.role)
    error_message = "The role is worker or control-plane."
  }
}

variable "ssh_host" {
  type = string
}

variable "ssh_username" {
  type    = string
  default = "root"
}

variable "ssh_private_key_file" {
  type = string
}

locals {
  mirror_option = var.mirror == "" ? "" : "--mirror '${var.mirror}'"
}

source "null" "node" {
  ssh_host             = var.ssh_host
  ssh_username         = var.ssh_username
  ssh_private_key_file = var.ssh_private_key_file
}

build {
  sources = ["source.null.node"]

  provisioner "file" {
    source      = var.deb
    destination = "/tmp/nodeboot.deb"
  }

  provisioner "file" {
    source      = "${path.root}/config.yaml"
    destination = "/tmp/nodeboot.yaml"
  }

  provisioner "shell" {
    execute_command = "${var.ssh_username == "root" ? "" : "sudo "}sh -e '{{ .Path }}'"
    inline = [
      "dpkg -i /tmp/nodeboot.deb",
      "install -D -m 644 /tmp/nodeboot.yaml /etc/nodeboot/config.yaml",
      "rm /tmp/nodeboot.deb /tmp/nodeboot.yaml",
      "nodeboot bake --role ${var.role} --install --kubernetes-version ${var.kubernetes_version} ${local.mirror_option}",
      # Each machine must get an identity of its own.
      "cloud-init clean --logs",
      ": >/etc/machine-id",
      "nodeboot bake --verify --role ${var.role}",
    ]
  }
}
