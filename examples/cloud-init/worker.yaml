#cloud-config
# nodeboot user-data join 10.0.0.1:6443 --token abcdef.0123456789abcdef --discovery-token-ca-cert-hash sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef --node-label pool=web
runcmd:
  - - sh
    - -ec
    - systemctl --quiet is-enabled nodeboot.service 2>/dev/null || PATH="$PATH:/usr/local/bin" nodeboot join
write_files:
  - content: |
      abcdef.0123456789abcdef
    owner: root:root
    path: /etc/nodeboot/token
    permissions: '0600'
  - content: |
      apiVersion: kubeadm.k8s.io/v1beta4
      kind: JoinConfiguration
      discovery:
        bootstrapToken:
          apiServerEndpoint: 10.0.0.1:6443
          caCertHashes:
          - sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
      nodeRegistration: {}
      ---
      apiVersion: nodeboot/v1
      kind: NodebootConfiguration
      deleteOnSuccess:
      - /etc/nodeboot/token
      nodeLabels:
        pool: web
      tokenFile: /etc/nodeboot/token
    owner: root:root
    path: /etc/nodeboot/config.d/50-user-data.yaml
    permissions: '0600'
