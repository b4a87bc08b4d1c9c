# Workers whose image has nodeboot. Cluster API's kubeadm provider writes the JoinConfiguration, runs
# 'kubeadm join --config FILE', and creates its sentinel file if that succeeds. The script below takes kubeadm's place.
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: workers
spec:
  template:
    spec:
      files:
        - path: /usr/local/sbin/kubeadm
          permissions: '0755'
          content: |
            #!/bin/sh
            [ "$1" = join ] || exec /usr/bin/kubeadm "$@"
            exec nodeboot "$@" --reserve gke --success-file /run/cluster-api/bootstrap-success.complete
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            - name: node-labels
              value: pool=web
