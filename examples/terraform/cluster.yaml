# What all machines share. docs/production.md explains the commands of user-data.sh.
apiVersion: nodeboot/v1
kind: NodebootConfiguration
# On a cloud that drops packets from addresses that it does not know, such as AWS, use builtin-vxlan.
podNetwork: builtin
hardened: true
daemon:
  approveJoins:
    namePattern: w[0-9]+
  nodeRoles: [worker]
  deleteDeadNodes:
    after: 15m
