#cloud-config
# nodeboot user-data init --control-plane-endpoint 10.0.0.1:6443 --pod-network-cidr 10.244.0.0/16 --token abcdef.0123456789abcdef
runcmd:
  - - sh
    - -ec
    - systemctl --quiet is-enabled nodeboot.service 2>/dev/null || PATH="$PATH:/usr/local/bin" nodeboot init --skip-token-print --skip-certificate-key-print
write_files:
  - content: |
      abcdef.0123456789abcdef
    owner: root:root
    path: /etc/nodeboot/token
    permissions: '0600'
  - content: |
      apiVersion: kubeadm.k8s.io/v1beta4
      kind: InitConfiguration
      bootstrapTokens:
      - {}
      nodeRegistration: {}
      ---
      apiVersion: kubeadm.k8s.io/v1beta4
      kind: ClusterConfiguration
      controlPlaneEndpoint: 10.0.0.1:6443
      networking:
        podSubnet: 10.244.0.0/16
      ---
      apiVersion: nodeboot/v1
      kind: NodebootConfiguration
      deleteOnSuccess:
      - /etc/nodeboot/token
      tokenFile: /etc/nodeboot/token
    owner: root:root
    path: /etc/nodeboot/config.d/50-user-data.yaml
    permissions: '0600'
