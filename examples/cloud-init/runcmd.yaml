#cloud-config
# A kubeadm join with one word changed. Put in your own endpoint, token and pin.
runcmd:
  - >-
    nodeboot join 10.0.0.1:6443 --token abcdef.0123456789abcdef
    --discovery-token-ca-cert-hash sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
    --node-label pool=web --success-file /run/joined
