# 4,000 hollow nodes from four pods, for half an hour. It may run in the cluster under test or in another.
# It needs an image with nodeboot on its PATH, and the three parts of a join command:
#
#   kubectl create secret generic hollow-join \
#     --from-literal endpoint=HOST:PORT --from-literal token=TOKEN --from-literal pin=sha256:HEX
apiVersion: batch/v1
kind: Job
metadata:
  name: hollow
spec:
  completionMode: Indexed
  # Both must equal the N of --shard.
  completions: 4
  parallelism: 4
  template:
    spec:
      # A pod that starts again takes over the Nodes that it left.
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      # On a hollow node these pods would run nothing.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: nodeboot/hollow
                    operator: DoesNotExist
      containers:
        - name: hollow
          image: nodeboot:local
          command:
            - nodeboot
            - hollow
            - $(ENDPOINT)
            - --discovery-token-ca-cert-hash=$(PIN)
            - --nodes=4000
            - --shard=$(SHARD)/4
            - --rate=20
            - --duration=30m
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - name: ENDPOINT
              valueFrom:
                secretKeyRef: { name: hollow-join, key: endpoint }
            - name: NODEBOOT_TOKEN
              valueFrom:
                secretKeyRef: { name: hollow-join, key: token }
            - name: PIN
              valueFrom:
                secretKeyRef: { name: hollow-join, key: pin }
          resources:
            requests: { cpu: 250m, memory: 500Mi }
          securityContext:
            runAsUser: 65534
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
