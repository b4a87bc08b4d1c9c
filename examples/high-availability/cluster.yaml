# Three control planes behind a load balancer. docs/high-availability.md says how to use this file.
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
controlPlaneEndpoint: api.example.com:6443
networking:
  podSubnet: 10.244.0.0/16
apiServer:
  extraArgs:
    - name: encryption-provider-config
      value: /etc/kubernetes/encryption/config.yaml
    # The kubelets' serving certificates are from the cluster's CA, so they can be checked.
    - name: kubelet-certificate-authority
      value: /etc/kubernetes/pki/ca.crt
  extraVolumes:
    - name: encryption
      hostPath: /etc/kubernetes/encryption
      mountPath: /etc/kubernetes/encryption
      readOnly: true
      pathType: Directory
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
serverTLSBootstrap: true
---
apiVersion: nodeboot/v1
kind: NodebootConfiguration
daemon:
  interval: 1m
  metricsPort: 10270
  # For examples/prometheus. The port asks for no login, so let only Prometheus through your firewall.
  metricsAddress: 0.0.0.0
  backup:
    folder: /var/backups/nodeboot
    interval: 6h
    keep: 8
  approveServingCertificates:
    dnsNamePattern: (cp|w)[0-9]+
    ipPrefixes: [10.0.0.0/8]
