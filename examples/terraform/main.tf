# Three control planes and two workers, from the files that user-data.sh has written. No machine depends on another, and
# Terraform logs in to none. To replace one: terraform apply -replace 'terraform_data.machine["cp1"]'

variable "machine_command" {
  description = "A program that takes 'up NAME USER-DATA-FILE' and 'down NAME', and gives the machine NAME as its hostname"
  type        = string
}

locals {
  user_data = {
    cp1 = "first"
    cp2 = "control-plane"
    cp3 = "control-plane"
    w1  = "worker"
    w2  = "worker"
  }
}

# With a cloud's provider, put its machine here, such as an aws_instance with user_data = file(<the same path>).
resource "terraform_data" "machine" {
  for_each = local.user_data

  input = {
    COMMAND   = var.machine_command
    NAME      = each.key
    USER_DATA = abspath("${path.module}/out/${each.value}.yaml")
  }

  provisioner "local-exec" {
    command     = "\"$COMMAND\" up \"$NAME\" \"$USER_DATA\""
    environment = self.input
  }

  provisioner "local-exec" {
    when        = destroy
    command     = "\"$COMMAND\" down \"$NAME\""
    environment = self.input
  }
}
