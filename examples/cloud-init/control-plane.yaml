#cloud-config
# nodeboot user-data init --control-plane-endpoint 10.0.0.1:6443 --pod-network-cidr 10.244.0.0/16 --token abcdef.0123456789abcdef --install --kubernetes-version 1.34.3 --mirror https://files.example.com --download https://files.example.com/nodeboot.deb --download-sha256 fedcba9876543210fedcba9876543210fedcba9876543210fedcba9876543210
runcmd:
  - - sh
    - -ec
    - |-
      bin=/usr/local/bin; [ -w $bin ] || { bin=/opt/bin; mkdir -p $bin; }
      curl -fsSLg --retry 10 --retry-connrefused -o $bin/.nodeboot-download.deb https://files.example.com/nodeboot.deb
      echo "fedcba9876543210fedcba9876543210fedcba9876543210fedcba9876543210  $bin/.nodeboot-download.deb" | sha256sum -c -
      dpkg -i $bin/.nodeboot-download.deb
      rm $bin/.nodeboot-download.deb
      PATH="$PATH:/usr/local/bin:/opt/bin"
      [ -d /run/systemd/system ] || exec nodeboot init --skip-token-print --skip-certificate-key-print
      if systemctl --quiet is-enabled nodeboot.service 2>/dev/null; then exit; fi
      systemctl cat nodeboot.service >/dev/null 2>&1 || { unit=$(nodeboot daemon unit); printf '%s\n' "$unit" >/etc/systemd/system/nodeboot.service; }
      rm -f /etc/nodeboot/no-join
      systemctl --quiet enable nodeboot.service
      trap 'systemctl start --no-block nodeboot.service' EXIT
      nodeboot daemon pass --join-only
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
      kubernetesVersion: 1.34.3
      networking:
        podSubnet: 10.244.0.0/16
      ---
      apiVersion: nodeboot/v1
      kind: NodebootConfiguration
      deleteOnSuccess:
      - /etc/nodeboot/token
      install: true
      mirror: https://files.example.com
      tokenFile: /etc/nodeboot/token
    owner: root:root
    path: /etc/nodeboot/config.d/50-user-data.yaml
    permissions: '0600'
