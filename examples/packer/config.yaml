# What every machine of this image shares. Its cluster and token come with its user-data.
apiVersion: nodeboot/v1
kind: NodebootConfiguration
profile: kops
reserve: gke
daemon:
  metricsPort: 10270
