version: v2
plugins:
  - local: protoc-gen-es
    out: src/cluster/etcd-grpc
    opt: [target=ts, erasable_syntax=true]
