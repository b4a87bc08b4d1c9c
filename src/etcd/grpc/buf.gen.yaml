version: v2
plugins:
  - local: protoc-gen-es
    out: src/etcd/grpc
    opt: [target=ts, erasable_syntax=true]
