# A Job for hollow nodes. Each pod fails after 2 s, is restarted, and then succeeds after 5 s.
apiVersion: batch/v1
kind: Job
metadata:
  name: rehearsal
spec:
  completions: 20
  parallelism: 10
  backoffLimit: 20
  template:
    metadata:
      annotations:
        nodeboot/run: for=2s,exit=1; for=5s
    spec:
      restartPolicy: OnFailure
      nodeSelector:
        nodeboot/hollow: 'true'
      tolerations:
        - key: nodeboot/hollow
          operator: Exists
      containers:
        - name: main
          image: never-pulled
